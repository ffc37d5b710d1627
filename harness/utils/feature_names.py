"""Maps the name of an encoded feature back to its column."""

import re
from collections.abc import Container

WAVE_NAME = re.compile(r"(?:sin|cos)\((.*)\)", re.DOTALL)


def get_source_column(name: str, columns: Container[str]) -> str:
    """Return the one of `columns` that the encoded feature `name` derives from, or else `name`."""
    candidates = [name]
    if wave := WAVE_NAME.fullmatch(name):
        candidates += [wave[1], wave[1].rpartition(" in ")[0]]
    candidates += [name[: sign.start()] for sign in re.finditer("=", name)][::-1]
    candidates.append(name.removesuffix(" is missing"))
    return next((candidate for candidate in candidates if candidate in columns), name)
