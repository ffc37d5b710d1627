import re
from dataclasses import replace

import pytest

from harness.api.results.comparison import Comparison
from harness.core.dataset import APP_SPLIT_INFO
from harness.core.run import AppMetadata
from harness.reporting import FORMATS
from harness.reporting.sections.leaderboard import build_glossary
from tests.support.runs import make_axis_runs, make_failed_run, make_run


@pytest.fixture
def app_comparison():
    """An app whose setting and metrics have the names of leaderboard columns."""
    runs = [
        make_run(
            "app",
            loss + seed / 50,
            settings={"job": job, "seed": seed},
            metric="loss",
            split_info=APP_SPLIT_INFO,
            metadata={"app": AppMetadata("loss")},
            extra={"score": 7.0, "rank": 8.0},
            swept_keys=("job",),
        )
        for job, loss in (("x", 0.9), ("y", 0.8))
        for seed in range(2)
    ]
    return Comparison("x", runs)


@pytest.mark.parametrize("format", FORMATS)
def test_losing_job_hides_test_score(format):
    runs = [make_run("a", 0.9, test=0.8123), make_run("b", 0.5, test=0.8765), make_failed_run("c")]

    text = Comparison("x", runs).render(format)

    assert "0.8123" in text
    assert "0.8765" not in text


def test_dataframe_preserves_setting_types():
    runs = [
        *make_axis_runs("tree", "max_features", [1, 1.0], [0.9, 0.8]),
        *make_axis_runs("a", "k", [3, 5], [0.7, 0.6]),
    ]

    leaderboard = Comparison("x", runs).leaderboard

    assert [repr(value) for value in leaderboard["algorithm.max_features"][:2]] == ["1", "1.0"]
    assert leaderboard["algorithm.k"].dtype == "Int64"
    assert leaderboard["score"].tolist() == pytest.approx([0.9, 0.8, 0.7, 0.6])


@pytest.mark.slow
def test_truncated_table_includes_recommended_job():
    values = range(2000, 0, -1)
    runs = make_axis_runs("a" * 90, "x", values, [0.9 + x * 1e-6 for x in values], direction=1)

    lines = repr(Comparison("x", runs)).splitlines()

    assert len(lines) < 80
    assert max(map(len, lines)) <= 100
    assert any(line.split()[:1] == ["2000"] and "*" in line for line in lines)
    assert "1,984 more not shown" in "".join(lines)


def test_colliding_app_names_get_prefix(app_comparison):
    row = app_comparison.leaderboard.iloc[0]

    assert row[["metrics.score", "metrics.rank", "params.job"]].tolist() == [7, 8, "x"]
    assert row["score"] == pytest.approx(0.91)
    assert row["rank"] == 1


def test_app_glossary_describes_seeds(app_comparison):
    (ranking,) = app_comparison.analysis.rankings

    glossary = build_glossary(replace(ranking, tied=ranking.entries[1:]))

    assert {"job", "seeds", "tied"} <= glossary.keys()
    assert not re.search("fold|algorithm", " ".join(glossary.values()))
