"""The advice of every finding runs as printed, and resolves that finding."""

import re
import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import harness
from harness.analysis import analyze_runs
from harness.cli import main
from harness.core.dataset import APP_SPLIT_INFO, Task
from tests.support.finding_codes import list_finding_codes
from tests.support.runs import make_axis_runs, make_failed_run, make_kmeans_runs, make_run

ROWS = np.arange(200)
A, B, X, Z, NOISE = np.random.default_rng(3).normal(size=(5, 200)).round(4)
GROUP = np.random.default_rng(4).permutation(40)[ROWS // 5]
DATES = pd.date_range("2020-01-01", periods=200)
SUBJECTS = {"patient's id": GROUP, "y": A[GROUP] + NOISE / 2}
SERIES = {"day (UTC)": DATES, "y": NOISE.cumsum()}
PANEL = {
    "country": [f"c{row % 50}" for row in ROWS],
    "year": 2000 + ROWS // 50,
    "y": 3 * (ROWS // 50) + A[ROWS % 50] + NOISE / 2,
}
COPIES = {"x": np.tile(X[:100], 2), "z": np.tile(Z[:100], 2), "y": np.tile(A[:100], 2)}
RARE = {"y": X + NOISE > 1.6}
BLOBS = {"x": 20 * (ROWS % 3 == 0) + X, "z": 20 * (ROWS % 3 == 1) + Z}


class Case(NamedTuple):
    """A sweep that reports `code`. Its table has the columns `x`, `z` and `y`, and `columns`."""

    code: str
    columns: dict
    overrides: str = "algorithm=dummy"
    needs_fit: bool = False  # if False, a dry run reports it


COMMAND_CASES = [
    Case("split-by-group", SUBJECTS),
    Case("split-by-copies", COPIES),
    Case("split-by-time", SERIES),
    Case("key-as-category", {"store_id": GROUP, "y": A[GROUP] + NOISE / 2}),
    Case("needs-groups", SUBJECTS, "algorithm=dummy dataset.groups=warn"),
    Case("needs-groups", {"patient": ROWS % 4, "y": 3 * (ROWS % 4 % 2) + NOISE}),
    Case("needs-time", SERIES, "algorithm=dummy dataset.time=warn"),
    Case("few-periods", PANEL),
    Case("no-repeats", SERIES, "algorithm=dummy split.repeats=2"),
    Case("duplicate-rows", COPIES, "algorithm=dummy dataset.groups=null"),
    Case(
        "unused-rows",
        {"g": ROWS % 20, "t": ROWS},
        "algorithm=dummy dataset.groups=g dataset.time=t",
    ),
    Case("leak", {"a, b": A, "c": B, "y": A + B}),
    Case("leak", {"a": A, "y": 2 * A}, "algorithm=dummy dataset.drop=[z]"),
    Case("leak", {"a": A, "y": 2 * A}, "algorithm=dummy dataset.features=[a,x]"),
    Case("id-column", {"row": ROWS}),
    Case("coded-categories", {"a": ROWS % 4, "y": A + 9 * (ROWS % 4 == 1)}),
    Case("missing-code", {"a": np.where(B > 1, -999, A)}),
    Case("target-outlier", {"y": np.where(ROWS == 123, 123456.7, X + NOISE)}),
    Case("rare-class", {"y": ["u", "v"] * 99 + ["w x"] * 2}),
    Case(
        "rare-class",
        {"y": np.array([*"uvw"])[ROWS % 3]},
        "algorithm=dummy split=holdout split.test_size=2",
    ),
    Case("imbalance", RARE, "algorithm=logistic threshold=0.5", True),
    Case("constant-model", RARE, "algorithm=logistic algorithm.C=0.01 threshold=0.5", True),
    Case("moved-threshold", {"y": X + NOISE > 2}, "algorithm=logistic algorithm.C=0.03", True),
    Case("miscalibrated", RARE, "algorithm=logistic algorithm.class_weight=balanced", True),
    Case("small-folds", {}, "algorithm=ridge dataset.rows=[0,20]", True),
    Case("grid-edge", {}, "algorithm=ridge algorithm.alpha=100,1000,10000", True),
    Case("not-converged", {"y": X + NOISE > 0}, "algorithm=logistic algorithm.max_iter=2", True),
    Case("no-elbow", BLOBS, "algorithm=kmeans algorithm.n_clusters=2,4", True),
    Case("elbow", BLOBS, "algorithm=kmeans algorithm.n_clusters=1,2,3,4,5", True),
]
# Advice that no setting can implement, such as adding rows.
DATA_PROSE_CASES = [
    Case("similar-labels", {"y": ["AA", "Aa", "aa", "AA"] * 50}),
    Case(
        "untested-class", {"y": np.array([*"uvw"])[ROWS % 3]}, "algorithm=dummy dataset.test=u.csv"
    ),
    Case("unseen-categories", {"a": ["u", "v"] * 99 + ["u", "w"]}),
    Case("needs-groups", SUBJECTS, "algorithm=dummy split=ordered"),
    Case("needs-time", {"date": DATES, "y": ROWS > 120}),
    Case("imbalance", {"y": np.array([*"uuuuuuuvvw"])[ROWS % 10]}),
    Case("leak", {"x": A, "z": B, "y": A + B}),
]
R2 = {"metric": "r2"}


def make_app_run(score, **settings):
    fields = {"task": Task.APP, "split_info": APP_SPLIT_INFO, "directions": {}}
    return make_run("train", score, settings=settings, **fields)


MODEL_PROSE_CASES = {
    "no-better-than-dummy": [make_run(score=0.5), make_run("dummy", 0.5)],
    "no-better-than-mean": [make_run(score=-2, **R2), make_run("dummy", -9, **R2)],
    "test-below-validation": [make_run(test=0.6, metadata={"intervals": {"accuracy": [0.5, 0.7]}})],
    "overfitting": make_axis_runs(
        "tree", "depth", [1, 2, 3], [0.7, 0.9, 0.6], [0.7, 0.9, 1], direction=1
    ),
    "constant-model": [make_run(metadata={"is_constant": True, "alpha_max": 2.0})],
    "not-converged": [make_run(warnings=("ConvergenceWarning: no",))],
    "unweighted-fit": [make_run(warnings=("UserWarning: KNN takes no weights",))],
    "failed-seeds": [make_run(), make_failed_run(settings={"seed": 1})],
    "unequal-seeds": [
        make_app_run(0.8, depth=1, seed=0),
        make_app_run(0.9, depth=2, seed=0),
        make_app_run(0.5, depth=2, seed=1),
    ],
    "no-score": [make_run(), make_run("svm", float("nan"))],
    "sampled-score": [make_run(metadata={"sample_sizes": {"val_accuracy": 100}})],
    "unequal-budgets": [
        make_run(algorithm, params={"k": k}, dataset=dataset)
        for algorithm, k in (("knn", 1), ("knn", 2), ("svm", 1))
        for dataset in "uv"
    ],
    "no-elbow": make_kmeans_runs({k: 100 / k for k in range(1, 9)}),
}


def prepare_command(case):
    table = pd.DataFrame({"x": X, "z": Z, "y": X + NOISE} | case.columns)
    table.to_csv("t.csv", index=False)
    table.head(2).to_csv("u.csv", index=False)
    return ["run", "--data", "t.csv", "--target", "y", "plots=none", *case.overrides.split()]


def run_case(case, command, capsys):
    """Run `command`, and return the findings with the code of `case`, and the output."""
    if case.needs_fit:
        assert main(command) == 0
        findings = harness.compare("t").findings
    else:
        plan = harness.run(command[5:], data="t.csv", target="y", dry_run=True)
        (data,) = plan.split_data.values()
        findings = (*data.dataset.findings, *data.splits.findings)
    output = "".join(capsys.readouterr())
    return [finding for finding in findings if finding.code == case.code], output


def test_every_finding_has_a_case():
    codes = {case.code for case in COMMAND_CASES + DATA_PROSE_CASES}
    codes |= {*MODEL_PROSE_CASES, "unknown-direction"}  # the latter has a separate test

    assert codes == list_finding_codes()


@pytest.mark.slow
def test_direction_advice_resolves_finding(project):
    run_id = project.client.create_run(project.client.create_experiment("other")).info.run_id
    project.client.log_metric(run_id, "zeta", 1.0)
    project.client.set_terminated(run_id)
    (finding,) = harness.compare("other", metric="zeta").findings

    command = shlex.split(finding.advice.shell_text)[1:]

    assert finding.code == "unknown-direction"
    assert project.run_compare(*command[1:])["findings"] == []


@pytest.mark.slow
@pytest.mark.parametrize("case", COMMAND_CASES, ids=lambda case: case.code)
def test_printed_advice_resolves_finding(project, capsys, case):
    command = prepare_command(case)
    findings, output = run_case(case, command, capsys)
    finding = next(f for f in findings if f.undo or f.advice.shell_text)
    shell_text = shlex.join(finding.undo) or finding.advice.shell_text
    assert " ".join(output.split()).count(f"{finding.message} {finding.next_step}") == 1
    assert shell_text in output  # on one line

    arguments = shlex.split(shell_text)
    command = arguments[1:] if arguments[0] == "harness" else command + arguments
    if command[0] != "run":  # it only displays details
        assert main(command) == 0
        return
    remaining = run_case(case, command, capsys)[0]
    assert not [f for f in remaining if f.next_step == finding.next_step or f.code != "imbalance"]


def is_prose(finding):
    """Return whether the advice of `finding` is text that resembles no command or override."""
    resembles_command = re.search(
        r"harness |(dataset\.|split|metric|threshold)\S*=", finding.next_step
    )
    return bool(finding.advice.text) and not (finding.advice.shell_text or resembles_command)


@pytest.mark.parametrize("case", DATA_PROSE_CASES, ids=lambda case: case.code)
@pytest.mark.slow
def test_data_finding_advice_is_prose(workspace, capsys, case):
    (finding,) = run_case(case, prepare_command(case), capsys)[0]
    assert is_prose(finding)


@pytest.mark.parametrize("code", MODEL_PROSE_CASES)
def test_model_finding_advice_is_prose(code):
    (finding,) = [f for f in analyze_runs(MODEL_PROSE_CASES[code]).findings if f.code == code]
    assert is_prose(finding)
