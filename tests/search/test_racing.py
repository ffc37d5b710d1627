"""A race finds the winner of the full grid with fewer fits."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1

import harness
from harness.core.run import Status
from harness.data.splitting import splits

pytestmark = pytest.mark.slow

GRID = (
    "algorithm=dummy,ridge,knn",
    "grid.knn.n_neighbors=1,2,6,8,60,200",
    "grid.ridge.alpha=1,10000",
    "artifacts=none",
)
COUNTING = """
from sklearn.neighbors import KNeighborsRegressor

class Counting(KNeighborsRegressor):
    def fit(self, X, y):
        with open("fits.txt", "a") as log:
            print(self.n_neighbors, len(y), float(y.sum()), file=log)
        return super().fit(X, y)
"""


def make_table(seed=0, row_count=1000):
    X, y = make_friedman1(row_count, 5, noise=1, random_state=seed)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def run_sweep(*overrides, data=None):
    return harness.run(
        *overrides, data=make_table() if data is None else data, target="y", quiet=True
    )


def get_drop_decisions(result):
    return {
        run.name: run.metadata.drop_decision for run in result.runs if run.status is Status.DROPPED
    }


def test_race_matches_grid_winner(project):
    full = run_sweep(*GRID, "name=full")
    raced = run_sweep(*GRID, "search=race", "name=raced")
    assert raced.leaderboard["score"][0] == full.leaderboard["score"][0]
    assert len(get_drop_decisions(raced)) >= 5
    assert not raced.failed
    assert "dummy" in raced.leaderboard.dropna(subset="score")["algorithm"].tolist()
    assert f"The race dropped {len(get_drop_decisions(raced))} more jobs" in " ".join(
        repr(raced).split()
    )
    assert "grid-edge" not in {finding.code for finding in raced.findings}

    full_runs = {run.name: run for run in full.runs}
    for run in (run for run in harness.compare("raced").runs if run.status is Status.DROPPED):
        assert (
            run.fold_scores["val_r2"]
            == full_runs[run.name].fold_scores["val_r2"][: run.metadata.drop_decision.fold_count]
        )
        stored = project.client.get_run(run.run_id)
        assert stored.info.status == "FINISHED"
        assert "val_r2" not in stored.data.metrics
        assert "dropped" in stored.data.tags["harness.verdict"]
    statuses = [run["status"] for run in json.loads(raced.render("json"))["runs"]]
    assert statuses.count("DROPPED") == len(get_drop_decisions(raced))

    repeated = run_sweep(*GRID, "search=race", "name=raced")
    assert (repeated.ran, get_drop_decisions(repeated)) == (0, get_drop_decisions(raced))
    serial = run_sweep(*GRID, "search=race", "name=serial", "executor.workers=1")
    assert get_drop_decisions(serial) == get_drop_decisions(raced)


def test_grid_completes_race_without_refitting(project):
    project.write_file("counting.py", COUNTING)
    grid = ("algorithm=counting.Counting", "algorithm.n_neighbors=1,7,200", "artifacts=none")
    assert len(get_drop_decisions(run_sweep(*grid, "search=race"))) == 2
    completed = run_sweep(*grid)
    fits = (project.directory / "fits.txt").read_text().splitlines()
    assert len(fits) == len(set(fits)) == 3 * 6
    assert completed.ran == 2
    assert len(harness.compare().leaderboard) == 3

    def get_scores(result):
        leaderboard = result.leaderboard
        return leaderboard[[c for c in leaderboard if c.startswith(("val_", "train_", "test_"))]]

    pd.testing.assert_frame_equal(
        get_scores(completed), get_scores(run_sweep(*grid, "name=reference"))
    )


def test_new_job_races_finished_jobs(project):
    run_sweep("algorithm=knn", "algorithm.n_neighbors=7", "artifacts=none")
    later = run_sweep(
        "algorithm=knn", "algorithm.n_neighbors=7,300", "artifacts=none", "search=race"
    )
    (decision,) = get_drop_decisions(later).values()
    assert (decision.fold_count, decision.leader_name) == (1, "data knn n_neighbors=7")


def test_benchmark_race_finishes_each_algorithm(project):
    raced = run_sweep(*GRID, "search=race", data={"a": make_table(1), "b": make_table(2)})
    assert get_drop_decisions(raced)
    assert set(raced.analysis.benchmark.mean_ranks) == {"dummy", "ridge", "knn"}


def test_seeds_race_together(project):
    grid = ("algorithm=tree", "algorithm.max_depth=1,7", "algorithm.max_features=3", "seed=0,1")
    raced = run_sweep(*grid, "search=race", "artifacts=none")
    assert len(get_drop_decisions(raced)) == 2
    assert raced.leaderboard["seeds"][0] == 2


def test_large_table_starts_on_subsample(project, monkeypatch):
    monkeypatch.setattr(splits, "MIN_ROWS_TO_SUBSAMPLE", 500)
    # 200 neighbours are more than the sample has rows, which must not fail or drop the job.
    raced = run_sweep("algorithm=knn", "algorithm.n_neighbors=5,100,200", "search=race")
    decision = get_drop_decisions(raced)
    assert (
        decision["data knn n_neighbors=100"].fold_count,
        decision["data knn n_neighbors=200"].fold_count,
    ) == (0, 1)
    assert decision["data knn n_neighbors=100"].sample_row_count == 128
    assert run_sweep("algorithm=knn", "algorithm.n_neighbors=5,100,200").ran == 2


def test_optuna_trials_race_and_resume(project):
    search = ("algorithm=knn", "search=optuna", "search.race=true", "artifacts=none")
    short = run_sweep(*search, "search.trials=12")
    longer = run_sweep(*search, "search.trials=16")
    assert get_drop_decisions(short)
    assert (longer.ran, longer.reused) == (4, 12)
    assert get_drop_decisions(
        run_sweep(*search, "search.trials=16", "name=fresh")
    ) == get_drop_decisions(longer)


def test_failed_job_does_not_stop_race(project):
    raced = run_sweep("algorithm=knn", "algorithm.n_neighbors=1,7,5000", "search=race")
    assert [run.name for run in raced.failed] == ["data knn n_neighbors=5000"]
    assert np.isfinite(raced.leaderboard["score"][0])


def test_check_scores_every_job(project):
    result = harness.check(
        *GRID, "search=race", data=make_table(), target="y", update=True, quiet=True
    )
    assert (result.exit_code, len(result.outcomes)) == (0, 9)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["split=holdout"], "needs a target and folds"),
        (["search.trials=5"], "search=optuna search.race=true"),
        (["search.race=3"], "true or false"),
    ],
)
def test_invalid_race_options_raise(workspace, overrides, message):
    with pytest.raises(harness.InputError, match=message):
        harness.run("search=race", *overrides, dry_run=True)
