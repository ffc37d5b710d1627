"""Versions and digests of harness itself and of installed packages."""

import hashlib
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

CORE_LIBRARIES = ("cloudpickle", "numpy", "pandas", "scikit-learn", "scipy")
# The code under these paths cannot change a score. All other code is fingerprinted, even if new.
UNFINGERPRINTED_PATHS = (
    # It starts or stores jobs.
    *("__init__.py", "__main__.py", "api/", "cli/", "executors/", "models/", "tracking/"),
    # It reads finished runs, or draws plots.
    *("analysis/", "gate/", "inference/", "inspection/plots/", "monitoring/", "reporting/"),
    # The config of a job is in its identity, and an app computes its own scores.
    *("conf/", "experiments/", "starter/", "jobs/app/"),
)
PACKAGE_DIRECTORY = Path(__file__).parent.parent
MAX_HASHED_MODULE_COUNT = 300  # a larger package is identified by its installer's hashes alone
LONG_STRING_REGEX = rb'"""[^"\\]*+(?:(?:\\.|"(?!""))[^"\\]*+)*+"""'
STRING_REGEX = rb"(" + LONG_STRING_REGEX + rb"""|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
COMMENT_PATTERN = re.compile(STRING_REGEX + rb"|#[^\n]*", re.DOTALL)
DOCSTRING_PATTERN = re.compile(
    rb"(:)[ ]*\n\s*r?" + LONG_STRING_REGEX + rb"|" + STRING_REGEX, re.DOTALL
)


def get_core_fingerprint_inputs() -> dict[str, str]:
    """Return the inputs that the fingerprints of all table jobs share."""
    return {
        "harness": compute_harness_digest(PACKAGE_DIRECTORY),
        "python": platform.python_version(),
        **get_versions(CORE_LIBRARIES),
    }


def get_versions(libraries: Iterable[str]) -> dict[str, str]:
    return {library: metadata.version(library) for library in libraries}


@cache
def compute_harness_digest(directory: Path) -> str:
    """Hash the code in `directory`, except for comments and `UNFINGERPRINTED_PATHS`."""
    hasher = hashlib.sha256()
    for path in sorted(directory.rglob("*.py")):
        if not path.relative_to(directory).as_posix().startswith(UNFINGERPRINTED_PATHS):
            hasher.update(strip_comments(path.read_bytes()))
    return hasher.hexdigest()[:16]


def strip_comments(source: bytes) -> bytes:
    """Remove comments, docstrings and blank lines from `source`, which `ruff format` has formatted.

    This runs at every start, and two regular expressions are much faster than a parser.
    """
    code = DOCSTRING_PATTERN.sub(rb"\1\2", b":\n" + COMMENT_PATTERN.sub(rb"\1", source))[1:]
    return b"".join(line.rstrip() + b"\n" for line in code.splitlines() if line.strip())


def compute_package_digest(library: str) -> str:
    """Hash the installed `library` and its requirements, which may change at the same version."""
    hasher = hashlib.sha256()
    visited = set(CORE_LIBRARIES)
    stack = [library]
    while stack:
        name = re.sub(r"[-_.]+", "-", stack.pop()).lower()
        if name in visited:
            continue
        visited.add(name)
        with suppress(metadata.PackageNotFoundError):  # it is required only on another platform
            distribution = metadata.distribution(name)
            hasher.update(b"".join(_read_contents(distribution)))
            stack += [
                re.split(r"[^\w.-]", requirement)[0]
                for requirement in distribution.requires or ()
                if not re.search(";.*extra", requirement)
            ]
    return hasher.hexdigest()[:16]


def _read_contents(distribution: metadata.Distribution) -> list[bytes]:
    # Scripts, metadata and bytecode differ between equal installations.
    files = sorted(
        file
        for file in distribution.files or ()
        if not file.parts[0].endswith(("..", "-info")) and file.suffix != ".pyc"
    )
    contents = [f"{file} {file.hash and file.hash.value}".encode() for file in files]
    modules = [Path(file.locate()) for file in files if file.suffix == ".py"]
    if len(modules) <= MAX_HASHED_MODULE_COUNT:  # the user may have edited them in site-packages
        contents += [module.read_bytes() for module in modules if module.exists()]
    return contents
