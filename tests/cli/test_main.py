import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from harness.cli import main
from harness.executors.launchers import SpawnLauncher

CONTROL_CHARACTERS = "\x1b\x9b\u202e"
UNSAFE_NAME = "a\x1b[2J\x9b\u202e"
UNSAFE_SWEEP = ["run", "--data", f"{UNSAFE_NAME}.csv", "algorithm=knn", "--target"]


@pytest.fixture
def no_prestarted_workers(monkeypatch):
    monkeypatch.setattr("harness.executors.pool.create_launcher", SpawnLauncher)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["list"]])
def test_help_and_list_import_no_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "harness", *arguments]

    process = subprocess.run(command, capture_output=True, text=True, check=True)

    assert {"numpy", "hydra", "mlflow", "rich"}.isdisjoint(process.stderr.split())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [([], "breast_cancer"), (["algorithm"], "My own neighbours."), (["experiments"], "Nightly.")],
)
def test_list_includes_builtin_and_user_options(workspace, capsys, arguments, expected):
    workspace.write_file("conf/algorithm/knn.yaml", "# My own neighbours.\n_target_: a.B")
    workspace.write_file("experiments/nightly.yaml", "description: Nightly.")

    assert main(["list", *arguments]) == 0
    assert expected in capsys.readouterr().out


def test_list_unknown_group_exits_2(workspace):
    assert main(["list", "algoritm"]) == 2


@pytest.mark.parametrize(
    ("verb", "expected_hint"),
    [("rnu", "Did you mean 'run'?"), ("dataset=wine", "harness run dataset=wine")],
)
def test_unknown_verb_prints_hint(capsys, verb, expected_hint):
    with pytest.raises(SystemExit, match="2"):
        main([verb])

    assert expected_hint in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("harness com", "compare"),
        ("harness run algo", "algorithm="),
        ("harness run dataset=iris,wi", "dataset=iris,wine"),
        ("harness check --upd", "--update"),
    ],
)
def test_shell_completion(tmp_path, line, expected):
    output_path = tmp_path / "completions"
    variables = {
        "_ARGCOMPLETE": "1",
        "_ARGCOMPLETE_STDOUT_FILENAME": str(output_path),
        "COMP_LINE": line,
        "COMP_POINT": str(len(line)),
    }

    subprocess.run([sys.executable, "-m", "harness"], env=os.environ | variables, check=True)

    assert output_path.read_text().strip() == expected


@pytest.mark.slow
def test_terminal_shows_progress_bar(project):
    reader, terminal = pty.openpty()
    project.env["TERM"] = "xterm"
    process = project.start_harness("run", "algorithm=knn,tree", "artifacts=none", stderr=terminal)
    os.close(terminal)
    output = b""
    with suppress(OSError):  # raised when the process closes the terminal
        while chunk := os.read(reader, 4096):
            output += chunk
    process.communicate()

    assert "━".encode() in output
    assert b"left" in output


@pytest.mark.slow
def test_stdout_is_utf8_in_ascii_locale(workspace):
    workspace.write_file("conf/grid/custom.yaml", "# Größe ± 1\n")
    workspace.env["PYTHONIOENCODING"] = "ascii"

    assert "Größe ± 1" in workspace.run_harness("list", "grid").stdout


@pytest.mark.slow
@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space"), (">&-", "closed")])
def test_unwritable_stdout_exits_1(redirection, cause):
    command = ["sh", "-c", f'"$0" -m harness list {redirection}', sys.executable]

    process = subprocess.run(command, capture_output=True, text=True)

    assert process.returncode == 1
    assert re.fullmatch(f"error: Cannot write to stdout.*{cause}.*\n", process.stderr)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "content"),
    [
        (["algorithm.p=" + "[" * 500 + "]" * 500], ""),
        (["+" + "a." * 2000 + "b=1"], ""),
        (["algorithm=deep"], "a: " + "[" * 500 + "]" * 500),
        (["--data", "deep.json"], "[" * 100_000),
    ],
    ids=["value", "key", "yaml", "json"],
)
def test_deep_nesting_exits_2(workspace, capsys, no_prestarted_workers, arguments, content):
    workspace.write_file("deep.json", content)
    workspace.write_file("conf/algorithm/deep.yaml", content)

    assert main(["run", *arguments]) == 2
    assert re.search("nest(ed|ing)|recursion", capsys.readouterr().err)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        ([*UNSAFE_SWEEP, "y", "--dry-run"], 0),
        ([*UNSAFE_SWEEP, "y", "--cfg", "job"], 0),
        ([*UNSAFE_SWEEP, "z", "--dry-run"], 2),
        (["list", "experiment"], 0),
    ],
)
def test_output_has_no_control_characters(
    workspace, capsys, no_prestarted_workers, arguments, exit_code
):
    rows = "".join(f"{i * 7 % 13}.5,{i},{UNSAFE_NAME}{i % 2}\n" for i in range(60))
    workspace.write_file(f"{UNSAFE_NAME}.csv", f"x{UNSAFE_NAME},id{UNSAFE_NAME},y\n{rows}")
    workspace.write_file("experiments/custom.yaml", f"description: {UNSAFE_NAME}")

    assert main(arguments) == exit_code

    output = "".join(capsys.readouterr())
    assert "[2J" in output
    assert set(output).isdisjoint(CONTROL_CHARACTERS)
