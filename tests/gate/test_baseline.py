import json
import math
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.errors import InputError
from harness.gate.baseline import build_baseline
from harness.gate.baseline_file import parse_baseline, serialize_baseline
from harness.gate.limits import Limits
from harness.gate.rules import evaluate_gate
from harness.planning.fingerprint_changes import describe_changes
from tests.support.runs import make_run

BASELINE_TEXT = serialize_baseline(build_baseline([make_run()]))
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("accuracy"), inner),
    max_leaves=3,
)


def test_baseline_ignores_order_costs_and_commit():
    def make_runs(cost, commit):
        costs = {"fit_seconds": cost, "model_bytes": cost}
        return [
            make_run(algorithm, params={"k": k}, extra=costs, commit=commit)
            for algorithm in "ab"
            for k in (1, 2)
        ]

    first = build_baseline(make_runs(1, "a"))
    second = build_baseline(make_runs(2, "b")[::-1])

    assert serialize_baseline(first) == serialize_baseline(second)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("/home/me/vectors.bin", ".../vectors.bin"),
        (["C:\\Users\\me\\a.txt"], [".../a.txt"]),
        ("https://me:secret@example.org/a.csv?token=secret", "https://example.org/a.csv"),
        ("data/a.csv", "data/a.csv"),
        ("\\t", "\\t"),
        (math.inf, "inf"),
    ],
)
def test_baseline_sanitizes_settings(value, expected):
    document = json.loads(serialize_baseline(build_baseline([make_run(params={"x": value})])))

    assert document["jobs"][0]["settings"]["algorithm.x"] == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "JSON"),
        (BASELINE_TEXT[:200], "JSON"),
        (f"<<<<<<< HEAD\n{BASELINE_TEXT}=======\n", "merge conflict"),
        ("[]", "format"),
        ('{"format": 1, "jobs": [], "versions": {}}', "jobs"),
        (BASELINE_TEXT.replace('"accuracy": 0.9', '"accuracy": NaN'), "job 1 .*'scores'"),
        (BASELINE_TEXT.replace('"accuracy": 0.9', '"accuracy": null'), "job 1 .*accuracy"),
    ],
    ids=["empty", "truncated", "conflict", "list", "no-jobs", "nan-score", "null-score"],
)
def test_parse_baseline_damaged_file_raises(text, cause):
    with pytest.raises(InputError, match=f"x.json.*{cause}") as raised:
        parse_baseline(text.encode(), "x.json")

    assert raised.value.code == "damaged-baseline"


def test_parse_baseline_newer_format_raises():
    text = BASELINE_TEXT.replace('"format": 1', '"format": 2')

    with pytest.raises(InputError, match=r"x\.json") as raised:
        parse_baseline(text.encode(), "x.json")

    assert raised.value.code == "newer-format"


@pytest.mark.slow
@given(st.sampled_from(sorted(json.loads(BASELINE_TEXT)["jobs"][0])), JSON_VALUES)
def test_edited_baseline_never_crashes_gate(key, value):
    document = json.loads(BASELINE_TEXT)
    document["jobs"][0][key] = value

    with suppress(InputError):
        baseline = parse_baseline(json.dumps(document).encode(), "x.json")
        outcomes = evaluate_gate(baseline, build_baseline([make_run()]), Limits(), describe_changes)
        assert sum(outcome.after is not None for outcome in outcomes) == 1
