"""Terminal output and reports. This module imports no library, so that `--help` starts fast."""

import re

FORMATS = ("table", "md", "csv", "json", "latex")
MAX_LINE_WIDTH = 100
# Control characters other than tab and newline, and bidirectional overrides.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def sanitize_text(text: str) -> str:
    """Replace the control characters in `text`, which a terminal would interpret, with spaces."""
    return _CONTROL_CHARACTERS.sub(" ", text)
