"""`harness check` from end to end, on the starter project in a git repository."""

import json
import subprocess
from xml.etree import ElementTree

import pytest

from harness.cli import main

pytestmark = pytest.mark.slow

BASELINE = "experiments/baselines/ci.json"


@pytest.fixture
def run_command(capsys):
    """A function that asserts a command's exit code, and returns its output on one line."""

    def run(*arguments, expected_code=0):
        exit_code = main(arguments)
        stdout, stderr = capsys.readouterr()
        assert exit_code == expected_code, stdout + stderr
        return " ".join((stderr if expected_code == 2 else stdout).split())

    return run


def run_git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit_all():
    run_git("add", ".")
    run_git("commit", "-m", "Change")
    return run_git("rev-parse", "HEAD")


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_check_across_commits(project, run_command, monkeypatch):
    """This is one scenario, since each step needs the store and the commits of the previous."""

    def run_check(*arguments, expected_code):
        overrides = ("experiment=ci", "executor.workers=1")
        return run_command("check", *overrides, *arguments, expected_code=expected_code)

    directory = project.directory
    helper_module = directory / "myproject/distances.py"
    run_command("init")
    run_git("init", "-b", "trunk")
    commit_all()
    run_check("--update", expected_code=0)
    assert str(directory) not in (directory / BASELINE).read_text()

    # An equivalent implementation passes.
    replace_text(helper_module, "((rows - centre) ** 2)", "np.square(centre - rows)")
    commit_all()
    output = run_check(expected_code=0)
    assert "Passed: 3 ok." in output
    assert "the module myproject.distances changed" in output

    # A bug fails, in every output format.
    replace_text(helper_module, "(centre - rows)", "(centre + rows)")
    bad_commit = commit_all()
    step_summary = project.write_file("summary.md", "A previous step.\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(step_summary))
    output = run_check("--markdown", "out/comment.md", "--junit", "out/junit.xml", expected_code=1)
    comment = (directory / "out/comment.md").read_text()
    assert "customers centroids: roc_auc fell by" in output
    assert "Failed: 1 " in comment
    assert step_summary.read_text() == f"A previous step.\n\n{comment}"
    assert ElementTree.parse(directory / "out/junit.xml").getroot().get("failures") == "1"

    # The history attributes the change to the commit with the bug.
    rows = json.loads(run_command("compare", "ci", "--history", "--format", "json"))["history"]
    changes = [(row["job"], row["commit"], row["branch"]) for row in rows if row["moved"]]
    assert len(rows) == 9
    assert changes == [("customers centroids", bad_commit, "trunk")]

    # A worse setting fails, and so does a missing job.
    replace_text(helper_module, "(centre + rows)", "(centre - rows)")
    output = run_check("algorithm.C=0.0001", expected_code=1)
    assert "Failed: 1 worse, 2 ok." in output
    assert "algorithm.C went from 1.0 to 0.0001" in output
    assert "Failed: 1 missing, 2 ok." in run_check("algorithm=centroids,ridge", expected_code=1)

    # A change of the data is reported.
    with (directory / "data/flats.csv").open("a") as file:
        file.write("north,50.0,10,700.0\n")
    assert "flats: the rows went from 150 to 151" in run_check(expected_code=0)


@pytest.mark.parametrize(
    ("baseline", "arguments", "exit_code", "expected"),
    [
        (None, ["--junit", "junit.xml"], 3, "harness check experiment=ci --update"),
        ('{"format": 1, "jobs": [', [], 2, "ci.json is damaged"),
        ('{"format": 99}', [], 2, "format 99"),
        (None, ["--update", "check.floors.profit=1"], 2, "check.floors.profit"),
        (None, ["--update", "check.seeds=2", "seed=1,2"], 2, "check.seeds"),
        (None, ["--update", "--baseline", "."], 2, "is a directory"),
    ],
)
def test_invalid_check_exits_before_fitting(
    workspace, run_command, baseline, arguments, exit_code, expected
):
    if baseline:
        workspace.write_file(BASELINE, baseline)

    output = run_command("check", "experiment=ci", *arguments, expected_code=exit_code)

    assert expected in output
    assert not (workspace.directory / "mlruns").exists()
