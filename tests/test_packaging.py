"""A copy that is installed outside the checkout runs in an empty directory."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]


def run_command(*command, cwd=None):
    process = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture
def source(tmp_path):
    """A repository of what this checkout would commit."""
    file_names = run_command(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT
    )
    for name in file_names.splitlines():
        if (ROOT / name).is_file():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name)
    git = ["git", "-C", tmp_path / "source", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "all"]):
        run_command(*git, *step)
    return tmp_path / "source"


@pytest.mark.parametrize("source_kind", ["wheel", "git"])
def test_installed_copy_runs_quickstart(source, tmp_path, source_kind):
    package = f"git+{source.as_uri()}"
    if source_kind == "wheel":
        run_command(
            *UV, "build", "--python", sys.executable, cwd=source
        )  # the wheel from the sdist
        (package,) = source.glob("dist/*.whl")
    venv, work_directory = tmp_path / "venv", tmp_path / "work"
    run_command(*UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    run_command(*UV, "pip", "install", "--python", venv, "--no-deps", package, cwd=tmp_path)
    # The libraries come from this environment, but not its link to the checkout.
    (site,) = venv.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)
    work_directory.mkdir()

    module_path = run_command(
        venv / "bin/python", "-c", "import harness; print(harness.__file__)", cwd=work_directory
    )
    assert module_path.startswith(str(site))
    assert "Use " in run_command(
        venv / "bin/harness", "run", "experiment=quickstart", cwd=work_directory
    )
    run_command(venv / "bin/harness", "init", cwd=work_directory)
    assert list(work_directory.glob(".github/workflows/*.yml"))
    if source_kind == "wheel":
        run_command(venv / "bin/harness", "compare", "--html", "report.html", cwd=work_directory)
