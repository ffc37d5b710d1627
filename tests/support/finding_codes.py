"""Lists the finding codes that occur in the source."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
# A call of `Finding`, or of a method that wraps it, whose first argument is a literal code.
FINDING_CALL = re.compile(
    r'(?:Finding|\._(?:note|step|warn|(?:add|record|report)_\w+))\(\s*"([a-z-]+)"'
)


def list_finding_codes():
    source = "".join(path.read_text() for path in (ROOT / "harness").rglob("*.py"))
    return set(FINDING_CALL.findall(source))
