import io
import json
import subprocess
from dataclasses import replace

import pandas as pd
import pytest

from harness.core.errors import InputError
from harness.gate.history import build_timeline
from harness.gate.history_report import ScoreHistory
from harness.planning.fingerprint_changes import describe_changes
from harness.runner.working_tree import read_commit_parents
from tests.support.runs import make_failed_run, make_run


def build_history(runs, metric=None, parents=None):
    return ScoreHistory("<b>$x", build_timeline(runs, metric, describe_changes, parents))


def list_states(history):
    return [row["state"] for row in history.rows]


@pytest.fixture
def history():
    def get_fields(check_id):
        return {"commit": check_id[0] * 40, "check_id": check_id, "dataset": "=<b>$x$"}

    runs = [
        make_run(params={"k": 5}, **get_fields("a")),
        make_run(params={"k": 5}, **get_fields("a again")),
        make_run(score=0.1, commit="f" * 40),  # not part of a check
        make_failed_run(params={"k": 5}, **get_fields("b")),
        make_run(score=0.7, params={"k": 50}, **get_fields("c")),
        make_run(score=0.701, params={"k": 50}, **get_fields("d")),
        make_run(score=0.2, params={"k": 50}, data_digest="new", **get_fields("e")),
    ]
    return build_history(runs)


def test_history_lists_state_per_commit(history):
    assert [row["commit"][0] for row in history.rows] == list("abcde")
    assert list_states(history) == ["new", "failed", "worse", "ok", "worse"]


def test_history_reports_change_and_cause(history):
    first, _ = [row for row in history.rows if row["moved"]]

    assert first["change"] == pytest.approx(-0.2)
    assert first["changed"] == "algorithm.k went from 5 to 50"


def test_history_figure_marks_changed_scores(history):
    (axes,) = history.figure().axes

    assert axes.collections[0].get_offsets().tolist() == [[2, 0.7], [4, 0.2]]
    assert axes.get_xticklabels()[2].get_text() == "cccccccc"


def test_history_json_equals_rows(history):
    assert json.loads(history.render("json"))["history"] == history.rows


def test_history_csv_escapes_formulas(history):
    assert pd.read_csv(io.StringIO(history.render("csv")))["job"][0] == "'=<b>$x$ knn"


@pytest.mark.parametrize("format", ["md", "latex"])
def test_history_text_escapes_markup(history, format):
    text = history.render(format)

    assert "moved: worse" in text
    assert "<b>" not in text


@pytest.mark.slow
def test_history_html_embeds_plot(history):
    html = history.html()

    assert "data:image/png" in html
    assert "moved: worse" in html
    assert "<b>" not in html


@pytest.fixture
def sweep_runs():
    return [
        make_run(commit=commit, extra={"val_f1_macro": score, "train_f1_macro": 1})
        for commit, score in {"a": 0.5, "b": 0.8}.items()
    ]


def test_history_without_checks_uses_sweeps(sweep_runs):
    assert list_states(build_history(sweep_runs)) == ["new", "ok"]


def test_history_tracks_requested_metric(sweep_runs):
    assert list_states(build_history(sweep_runs, "f1_macro")) == ["new", "better"]


def test_history_unknown_metric_raises(sweep_runs):
    with pytest.raises(InputError, match="'accuracy'") as raised:
        build_history(sweep_runs, "acuracy")

    assert raised.value.code == "unknown-metric"


@pytest.fixture
def branch_runs():
    """Commits a and c on main, then the merge m of commit b, which has a regression."""
    checks = [("a", "main", 0.9), ("b", "idea", 0.6), ("c", "main", 0.9), ("m", "main", 0.6)]
    return [
        make_run(score=score, commit=commit, check_id=commit, branch=branch)
        for commit, branch, score in checks
    ]


def get_comparisons(runs, parents):
    rows = build_history(runs, parents=parents).rows
    return {row["commit"]: (row["since"], row["state"]) for row in rows}


@pytest.mark.parametrize("time_sign", [1, -1], ids=["chronological", "reversed"])
def test_history_compares_with_ancestor(branch_runs, time_sign):
    parents = {"a": [], "b": ["a"], "unchecked": ["a"], "c": ["unchecked"], "m": ["c", "b"]}
    runs = [replace(run, timestamp_ms=time_sign * run.timestamp_ms) for run in branch_runs]

    assert get_comparisons(runs, parents) == {
        "a": (None, "new"),
        "b": ("a", "worse"),
        "c": ("a", "ok"),
        "m": ("c", "worse"),
    }


def test_history_without_parents_separates_branches(branch_runs):
    comparisons = get_comparisons(branch_runs, {})

    assert comparisons["b"] == (None, "new")
    assert comparisons["c"] == ("a", "ok")


@pytest.mark.slow
def test_read_commit_parents_skips_unknown_commits(tmp_path, monkeypatch):
    def run_git(*arguments):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
        return subprocess.check_output(["git", *identity, *arguments], text=True).strip()

    monkeypatch.chdir(tmp_path)
    run_git("init", "-q")
    for message in "ab":
        run_git("commit", "-q", "--allow-empty", "-m", message)
    second, first = run_git("rev-list", "HEAD").split()
    runs = [make_run(commit=commit) for commit in (second, "f" * 40, "--all")]

    assert list(read_commit_parents(runs).items()) == [(first, []), (second, [first])]
