import json
import os
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import pytest
import yaml

import harness
from harness.cli import main

CHECK_WORKFLOW = ".github/workflows/harness.yml"
COMMENT_WORKFLOW = ".github/workflows/harness-comment.yml"


def run_init_from(url, monkeypatch):
    """Run `harness init` as if harness had been installed from the git repository at `url`."""
    origin = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc123"}}
    dist_info = Path("harness.dist-info").resolve()
    dist_info.mkdir()
    (dist_info / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(metadata, "distribution", lambda name: metadata.PathDistribution(dist_info))
    assert main(["init"]) == 0


def read_steps(workflow):
    (job,) = yaml.safe_load(Path(workflow).read_text())["jobs"].values()
    return job["steps"]


def read_install_step():
    return next(step for step in read_steps(CHECK_WORKFLOW) if "env" in step)


def run_bash(script, **variables):
    command = ["bash", "-ec", script]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.fixture
def install_script(workspace, monkeypatch):
    """The workflow's install step, with a `python` that prints its arguments."""
    run_init_from("file:///src", monkeypatch)
    return f'python() {{ echo "$@"; }}\n{read_install_step()["run"]}'


def test_init_keeps_existing_file(workspace, capsys):
    gitignore = workspace.write_file(".gitignore", "custom\n")

    assert main(["init"]) == 0
    assert gitignore.read_text() == "custom\n"
    assert "kept  .gitignore" in capsys.readouterr().out


def test_second_init_writes_nothing(workspace, capsys):
    main(["init"])
    capsys.readouterr()

    assert main(["init"]) == 0
    assert "wrote" not in capsys.readouterr().out


def test_init_with_path_conflict_writes_nothing(workspace):
    conflicting_file = workspace.write_file("data", "a file")

    assert main(["init"]) == 2
    assert list(workspace.directory.iterdir()) == [conflicting_file]


@pytest.mark.slow
def test_starter_recommendation_survives_check(project):
    main(["init"])
    result = harness.run("experiment=churn", "plots=none", "executor.workers=1", quiet=True)
    assert not result.failed
    assert result.verdicts[0].metric == "profit"

    assert harness.check("experiment=churn", "executor.workers=1", update=True, quiet=True)

    predictions = harness.predict("churn", "data/customers.csv", quiet=True)
    job_names = {run.run_id: run.name for run in harness.compare("churn").runs}
    assert job_names[predictions.attrs["run_id"]] == job_names[result.verdicts[0].recommended]


@pytest.mark.parametrize(
    ("url", "is_public"),
    [
        ("https://github.com/owner/harness.git", True),
        ("https://token@github.com/owner/harness.git", False),
        ("ssh://git@github.com/owner/harness.git", False),
        ("https://git.example.org/owner/harness.git", False),
        ("file:///src/harness", False),
    ],
)
def test_workflow_embeds_only_public_source(workspace, monkeypatch, url, is_public):
    run_init_from(url, monkeypatch)

    source = read_install_step()["env"]["HARNESS_SOURCE"]
    fallback = f" || 'git+{url}@abc123'" if is_public else ""
    assert source == "${{ vars.HARNESS_SOURCE" + fallback + " }}"
    assert (f"\nharness @ git+{url}@abc123" in Path("requirements.txt").read_text()) == is_public


def test_workflow_uploads_only_reports(workspace):
    main(["init"])

    *_, report_step, upload_step = read_steps(CHECK_WORKFLOW)

    expected_paths = ["harness-junit.xml", "harness-comment.md", report_step["run"].split()[-1]]
    assert upload_step["with"]["path"].split() == expected_paths


@pytest.mark.slow
def test_install_without_source_fails(install_script):
    process = run_bash(install_script, HARNESS_SOURCE="")

    assert process.returncode == 1
    assert "Add this line to requirements.txt" in process.stdout


@pytest.mark.slow
def test_install_uses_source_variable(install_script):
    process = run_bash(install_script, HARNESS_SOURCE="x")

    assert process.stdout.endswith("-r requirements.txt harness @ x\n")


@pytest.mark.slow
def test_install_uses_requirements_file(workspace, install_script):
    workspace.write_file("requirements.txt", "harness[keras] @ git+https://example.org/h@1\n")

    process = run_bash(install_script, HARNESS_SOURCE="")

    assert process.stdout == "-m pip install -r requirements.txt\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("comment_id", "expected_request"), [("", "r/issues/7/comments"), ("5", "PATCH")]
)
def test_comment_is_created_or_updated(workspace, comment_id, expected_request):
    main(["init"])
    workspace.write_file("result/harness-comment.md", "Passed")
    fake_gh = (
        f'gh() {{ case "$*" in *pulls*) echo 7;; *paginate*) echo {comment_id};; '
        '*) echo "$*";; esac; }'
    )
    script = f"{fake_gh}\n{read_steps(COMMENT_WORKFLOW)[-1]['run']}"

    (request,) = run_bash(script, MARKER="marker", GITHUB_REPOSITORY="r").stdout.splitlines()

    assert expected_request in request
    assert Path("comment.md").read_text().startswith("marker\nPassed")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on the PATH")
@pytest.mark.parametrize("url", ["https://github.com/owner/harness.git", "file:///src"])
def test_workflows_pass_actionlint(workspace, monkeypatch, url):
    run_init_from(url, monkeypatch)

    command = ["actionlint", CHECK_WORKFLOW, COMMENT_WORKFLOW]
    process = subprocess.run(command, capture_output=True, text=True)

    assert process.returncode == 0, process.stdout
