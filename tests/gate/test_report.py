from dataclasses import replace
from xml.etree import ElementTree

import pytest

from tests.support.checks import run_gate
from tests.support.runs import CV, make_axis_runs, make_failed_run, make_run

DATASET = "<b>a|b [red] $x$"
GITHUB_COMMENT_LIMIT = 65_536


@pytest.fixture
def result():
    """A check with one worse, one failed, one incomparable and one unchanged job."""
    before = [
        make_run(algorithm, dataset=DATASET, fingerprint_inputs={"code:helper": "1"})
        for algorithm in "abcd"
    ]
    after = [
        make_run("a", 0.5, dataset=DATASET, fingerprint_inputs={"code:helper": "2"}),
        make_failed_run("b", dataset=DATASET, error="ValueError: \x1b[31m\x00"),
        make_run("c", dataset=DATASET, split_info=replace(CV, digest="new")),
        make_run("d", dataset=DATASET),
    ]
    return run_gate(before, after)


def test_terminal_reports_drop_and_cause(result):
    text = " ".join(repr(result).split())

    assert f"{DATASET} a: accuracy fell by 0.4000, from 0.9000 to 0.5000" in text
    assert "the module helper changed" in text
    assert text.endswith("Failed: 1 failed, 1 worse, 1 cannot compare, 1 ok.")


def test_terminal_strips_escape_sequences(result):
    assert "\x1b" not in repr(result)


def test_terminal_lists_improvements():
    assert "Improvements" in repr(run_gate([make_run(score=0.5)], [make_run(score=0.9)]))


def test_markdown_escapes_names(result):
    text = result.markdown()

    assert r"| \<b\>a\|b \[red\] \$x\$ a | worse | accuracy | 0.9000 | 0.5000 | -0.4000 |" in text
    assert "<b>" not in text


def test_junit_counts_failures_and_errors(result):
    suite = ElementTree.fromstring(result.junit().encode()).find("testsuite")

    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["4", "2", "1"]
    assert {case.get("name"): case[0].tag for case in suite}[f"{DATASET} c"] == "error"


@pytest.mark.slow
def test_many_failures_truncate_only_markdown():
    before, after = (make_axis_runs("knn", "k", range(1000), [s] * 1000) for s in (0.9, 0.5))

    result = run_gate(before, after)

    assert len(result.markdown()) < GITHUB_COMMENT_LIMIT
    assert "960 more" in result.markdown()
    assert result.junit().count("<failure") == 1000
