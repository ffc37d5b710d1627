import pytest

from harness.jobs.app.referenced_files import PathResolver


@pytest.fixture
def resolver(workspace):
    for name in ("data/a.csv", "data/b.txt", "src/vocab.txt", "linked/c.csv", "mlruns/mlflow.db"):
        workspace.write_file(name, "old")
    root = workspace.directory
    (root / "data" / "link").symlink_to(root / "linked")
    (root / "linked" / "cycle").symlink_to(root / "data")
    return PathResolver((str(root), str(root / "src")), root / "mlruns" / "mlflow.db")


@pytest.mark.parametrize(
    ("path", "edited_path", "changes_digest"),
    [
        ("data/a.csv", "data/a.csv", True),
        ("data", "data/new.csv", True),
        ("data", "linked/c.csv", True),
        ("data/*.csv", "data/a.csv", True),
        ("data/*.csv", "data/b.txt", False),
        ("vocab.txt", "src/vocab.txt", True),
        ("later.txt", "later.txt", True),
        (".", "data/a.csv", False),
        ("mlruns", "mlruns/mlflow.db", False),
        ("~unknown-user " + "x" * 500, "data/a.csv", False),
    ],
)
def test_digest_depends_on_matching_files(workspace, resolver, path, edited_path, changes_digest):
    before = resolver.compute_digest(path)

    workspace.write_file(edited_path, "new")

    assert (resolver.compute_digest(path) != before) is changes_digest
