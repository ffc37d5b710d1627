import ast
import io
import tokenize

import pytest

from harness.planning.versions import (
    PACKAGE_DIRECTORY,
    UNFINGERPRINTED_PATHS,
    compute_harness_digest,
    strip_comments,
)

SOURCE = "def f():\n    return '#1'\n"
COMMENTED_SOURCE = '"""A."""\n\ndef f():  # it\'s\n    """B."""\n    return \'#1\'\n'


def list_tokens(source, skipped_positions=()):
    return [
        word
        for token in tokenize.tokenize(io.BytesIO(source).readline)
        if token.type != tokenize.COMMENT and token.start not in skipped_positions
        for word in token.string.split()
    ]


def find_docstring_positions(source):
    return {
        (node.body[0].lineno, node.body[0].col_offset)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node)
    }


@pytest.mark.parametrize(
    ("path", "source", "changes_digest"),
    [
        ("metrics.py", COMMENTED_SOURCE, False),
        ("reporting/html.py", "A = 1", False),
        ("jobs/app/planner.py", "A = 1", False),
        ("metrics.py", "def f():\n    return '#2'\n", True),
        ("jobs/tabular/planner.py", "A = 1", True),
        ("new/module.py", "A = 1", True),
    ],
)
def test_harness_digest_covers_only_scoring_code(workspace, path, source, changes_digest):
    compute_digest = compute_harness_digest.__wrapped__
    workspace.write_file("metrics.py", SOURCE)
    before = compute_digest(workspace.directory)

    workspace.write_file(path, source)

    assert (compute_digest(workspace.directory) != before) is changes_digest


def test_unfingerprinted_paths_exist():
    # These two are inside the package only in a wheel.
    paths = set(UNFINGERPRINTED_PATHS) - {"conf/", "experiments/"}

    assert [path for path in paths if not (PACKAGE_DIRECTORY / path).exists()] == []


@pytest.mark.slow
def test_strip_comments_matches_python_parser():
    for path in [*PACKAGE_DIRECTORY.glob("planning/*.py"), *PACKAGE_DIRECTORY.glob("data/**/*.py")]:
        source = path.read_bytes()
        expected = list_tokens(source, find_docstring_positions(source))

        assert list_tokens(strip_comments(source)) == expected, path
