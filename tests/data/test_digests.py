from dataclasses import replace

import pytest
from sklearn.datasets import make_regression

from harness.analysis import analyze_runs
from harness.data import load_dataset
from harness.gate.baseline import build_baseline
from harness.gate.limits import Limits
from harness.gate.rules import State, evaluate_job
from tests.data.helpers import ROWS, load_columns, read_shipped_config
from tests.support.runs import make_run


def generate_linear_data(seed, is_reversed=False, offset=0.0):
    """Sum the target's terms in either order, as two BLAS kernels might."""
    X, _, weights = make_regression(300, 20, coef=True, random_state=seed)
    terms = (X * weights).T
    y = sum(terms[::-1] if is_reversed else terms)
    y[0] += offset
    return X, y


def load_generated(seed, **arguments):
    return load_dataset({"_target_": f"{__name__}.generate_linear_data", "seed": seed, **arguments})


@pytest.mark.parametrize("seed", range(5))
def test_generated_digest_ignores_rounding_errors(seed):
    forward = load_generated(seed)
    backward = load_generated(seed, is_reversed=True)

    assert forward.exact_digest != backward.exact_digest
    assert forward.digest == backward.digest


@pytest.mark.parametrize("seed", range(5))
def test_generated_digest_detects_small_change(seed):
    assert load_generated(seed).digest != load_generated(seed, offset=1e-4).digest


def test_digest_ignores_non_features():
    first = load_columns({"g": ROWS // 4, "note": "a"}, drop="g")
    second = load_columns({"g": ROWS // 4, "note": "b"}, drop="g")

    assert first.digest == second.digest


def test_digest_depends_on_fit_inputs():
    configs = [{key: "g"} for key in ("drop", "groups", "time", "weight", "categorical")]
    configs += [{"drop": "g", "positive": "No"}, {"drop": "g", "rows": "1:"}]

    digests = {load_columns({"g": ROWS // 4}, **config).digest for config in configs}

    assert len(digests) == len(configs)


def test_exact_digest_equals_first_release():
    uniform = load_dataset(read_shipped_config("uniform"))
    iris = load_dataset(read_shipped_config("iris"))

    assert uniform.exact_digest == "ae25a0ff9bf94c807f5d3965d12ce2bc"
    assert iris.digest == "e66f5572208a79a9d596a9f03acaabbb"


def test_gate_accepts_first_release_digest():
    old_run = make_run("knn", data_digest="exact")
    new_run = replace(
        old_run, data_digest="rounded", exact_digest="exact", timestamp_ms=old_run.timestamp_ms + 1
    )
    before, after = (build_baseline([run]).jobs[0] for run in (old_run, new_run))

    assert evaluate_job(before, after, Limits(), lambda *_: ()).state is State.SAME


def test_ranking_accepts_first_release_digest():
    old_run = make_run("knn", data_digest="exact")
    new_run = make_run("svm", data_digest="rounded", exact_digest="exact")

    assert len(analyze_runs([old_run, new_run]).rankings[0].entries) == 2
