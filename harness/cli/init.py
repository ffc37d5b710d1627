"""`harness init`."""

import json
import os
import re
import sys
from argparse import Namespace
from importlib import metadata
from pathlib import Path

from harness.utils.files import require_writable, write_file

_STARTER_DIRECTORY = Path(__file__).parent.parent / "starter"
_DOT_PREFIX = "dot-"  # replaces a leading dot, since packaging tools skip hidden files
_WORKFLOW_FILE = ".github/workflows/harness.yml"
_REQUIREMENTS_FILE = "requirements.txt"
_REQUIREMENT_TEMPLATE = "harness @ git+https://HOST/OWNER/REPO@COMMIT"
_SOURCE_VARIABLE = "vars.HARNESS_SOURCE"
# It matches no user name, token or quote, so a match is safe to write into the workflow.
_PUBLIC_SOURCE = re.compile(
    r"git\+https://(github\.com|gitlab\.com|codeberg\.org|bitbucket\.org)/[\w./-]+@[0-9a-f]+"
)
_NEXT_STEPS = """
Next:
  harness run experiment=churn
  harness check experiment=ci --update  # writes the baseline; commit it
  harness check experiment=ci"""


def main(options: Namespace) -> int:
    files = _read_starter_files()
    if source := _find_public_source():
        files[_WORKFLOW_FILE] = files[_WORKFLOW_FILE].replace(
            _SOURCE_VARIABLE, f"{_SOURCE_VARIABLE} || '{source}'"
        )
        files[_REQUIREMENTS_FILE] = files[_REQUIREMENTS_FILE].replace(
            f"# {_REQUIREMENT_TEMPLATE}", f"harness @ {source}"
        )
    new_files = [name for name in files if not os.path.lexists(name)]
    require_writable(*new_files)
    for name, text in files.items():
        if name in new_files:
            write_file(name, text)
        print(f"{'wrote' if name in new_files else 'kept '} {name}")
    if ".gitignore" not in new_files:
        print("\nMake sure that your .gitignore lists /mlruns/.", file=sys.stderr)
    if _WORKFLOW_FILE in new_files and not source:
        print(
            f"\nThe workflow needs harness itself. Add this line to {_REQUIREMENTS_FILE}: "
            f"{_REQUIREMENT_TEMPLATE}",
            file=sys.stderr,
        )
    print(_NEXT_STEPS, file=sys.stderr)
    return 0


def _read_starter_files() -> dict[str, str]:
    return {
        file.relative_to(_STARTER_DIRECTORY).as_posix().replace(_DOT_PREFIX, "."): file.read_text(
            encoding="utf-8"
        )
        for file in sorted(_STARTER_DIRECTORY.rglob("*"))
        if file.is_file() and file.suffix != ".pyc"
    }


def _find_public_source() -> str | None:
    """Return the requirement URL of the installed commit, if it is from a public git host."""
    origin = json.loads(metadata.distribution("harness").read_text("direct_url.json") or "{}")
    vcs = origin.get("vcs_info", {})
    source = f"{vcs.get('vcs')}+{origin.get('url')}@{vcs.get('commit_id')}"
    return source if _PUBLIC_SOURCE.fullmatch(source) and "subdirectory" not in origin else None
