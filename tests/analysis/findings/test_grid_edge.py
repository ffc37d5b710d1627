import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis import analyze_runs
from harness.analysis.findings.grid_edge import extrapolate_values
from tests.support.runs import list_findings, make_axis_runs, make_run

IMPROVING = [0.7, 0.8, 0.9]


def list_next_steps(runs):
    return [finding.next_step for finding in list_findings(analyze_runs(runs), "grid-edge")]


@pytest.mark.parametrize(
    ("name", "values", "expected_sweep"),
    [
        ("C", [0.1, 1, 10], "0.1,1,10,100,1000,10000"),
        ("C", [100, 10, 1], "0.001,0.01,0.1,1,10,100"),
        ("alpha", [0.3, 0.2, 0.1], "0.0125,0.025,0.05,0.1,0.2,0.3"),
        ("degree", [1, 2, 3], "range(1,7)"),
        ("n_neighbors", [7, 5, 3], "1,3,5,7"),
        ("n_neighbors", [50, 100, 200], "50,100,200,319"),
        ("l1_ratio", [0.25, 0.5, 0.75], "0.25,0.5,0.75,1.0"),
        ("n_neighbors", [5, 3, 1], None),
        ("min_samples_split", [8, 4, 2], None),
        ("l1_ratio", [0.1, 0.5, 1], None),
        ("alpha", [1.0, 0.5, 0.0], None),
        ("max_depth", [2, 4, None], None),
        ("kernel", ["a", "b", "c"], None),
    ],
)
def test_advice_extends_grid_within_bounds(name, values, expected_sweep):
    expected = [shlex.quote(f"grid.a.{name}={expected_sweep}")] if expected_sweep else []
    assert list_next_steps(make_axis_runs("a", name, values, IMPROVING)) == expected


def test_advice_replaces_axis_in_command():
    overrides = ("--data", "my file.csv", "+grid.svm.C=1,2,3", "name=it's")
    (command,) = list_next_steps(
        make_axis_runs("svm", "C", [1, 2, 3], IMPROVING, overrides=overrides)
    )
    expected = ["--data", "my file.csv", "name=it's", "grid.svm.C=range(1,7)"]
    assert shlex.split(command) == ["harness", "run", *expected]


@pytest.mark.parametrize("scores", [[0.7, 0.9, 0.8], [0.7, 0.9, 0.9], [0.7, 0.9, 0.90001]])
def test_peak_or_plateau_is_ignored(scores):
    assert list_next_steps(make_axis_runs("svm", "C", [1, 2, 3], scores)) == []


def test_distant_algorithm_is_ignored():
    assert (
        list_next_steps([*make_axis_runs("svm", "C", [1, 2, 3], [0.5, 0.51, 0.52]), make_run()])
        == []
    )


@given(
    st.lists(st.integers(1, 99), min_size=3, unique=True)
    | st.lists(st.floats(1e-9, 1e9), min_size=3, unique=True),
    st.booleans(),
)
def test_extrapolated_values_lie_outside_grid(values, is_descending):
    for value in extrapolate_values("x", sorted(values, reverse=is_descending), 100):
        assert type(value) is type(values[0])
        assert 0 < value < min(values) if is_descending else value > max(values)
