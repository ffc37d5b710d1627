"""Tracks each job's score across checks, with the gate's job matching and rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from harness.analysis.settings import group_by
from harness.core.errors import InputError, suggest_choice
from harness.core.run import Run
from harness.gate.ancestry import Checkpoint, Parents, find_predecessors
from harness.gate.baseline import JobScores, build_baseline
from harness.gate.job_matcher import match_jobs
from harness.gate.limits import Limits
from harness.gate.rules import DescribeChanges, JobOutcome, State, evaluate_job
from harness.metrics.registry import list_task_metrics


@dataclass(frozen=True)
class HistoryPoint:
    """A job's outcome at one checkpoint, compared with its score at an ancestor checkpoint."""

    checkpoint_index: int
    outcome: JobOutcome
    ancestor_index: int | None = None

    @property
    def has_changed(self) -> bool:
        return self.outcome.state in (State.WORSE, State.BETTER)


@dataclass(frozen=True)
class Timeline:
    checkpoints: Sequence[Checkpoint]  # each after its predecessor
    tracks: Sequence[Sequence[HistoryPoint]]  # the points of each job


def build_timeline(
    runs: Sequence[Run],
    metric: str | None,
    describe_changes: DescribeChanges,
    parents: Parents | None = None,
) -> Timeline:
    """Track `runs` by check or, if none belongs to a check, by commit.

    `metric` replaces the metric that ranked each run's sweep.
    """
    runs = [run for run in runs if run.check_id] or runs
    if metric:
        runs = _replace_metric(runs, metric)
    runs = sorted(runs, key=attrgetter("timestamp_ms"))
    groups = list(group_by(runs, lambda run: run.check_id or (run.commit, run.is_dirty)).values())
    checks = [Checkpoint(r.commit, r.branch, r.is_dirty, r.timestamp_ms) for r, *_ in groups]
    checkpoints: list[Checkpoint] = []
    tracks: list[list[HistoryPoint]] = []
    # Both by check index. A head is the latest scored point of a track in the check's ancestry.
    heads: dict[int | None, dict[int, HistoryPoint]] = {None: {}}
    snapshots: dict[int | None, object] = {None: None}
    for index, predecessor in find_predecessors(checks, parents or {}).items():
        check = checks[index]
        jobs = build_baseline({run.identity: run for run in groups[index]}.values()).jobs
        snapshots[index] = check.commit, check.is_dirty, [(j.settings, j.scores) for j in jobs]
        heads[index] = heads[predecessor]
        if snapshots[index] != snapshots[predecessor]:  # An identical repeat is omitted.
            heads[index] = _extend_tracks(
                tracks, heads[predecessor], jobs, len(checkpoints), describe_changes
            )
            checkpoints.append(check)
    return Timeline(checkpoints, sorted(tracks, key=lambda track: track[-1].outcome.job.name))


def _extend_tracks(
    tracks: list[list[HistoryPoint]],
    heads: Mapping[int, HistoryPoint],
    jobs: Sequence[JobScores],
    checkpoint_index: int,
    describe_changes: DescribeChanges,
) -> dict[int, HistoryPoint]:
    """Append `jobs` to `tracks`, comparing them with `heads`. Return the new heads by track."""
    # A job that so far ran only on another branch joins that track, but is not compared with it.
    latest_jobs = [heads.get(index, track[-1]).outcome.job for index, track in enumerate(tracks)]
    track_indices = {id(job): index for index, job in enumerate(latest_jobs)}
    new_heads = dict(heads)
    for before, after in match_jobs(latest_jobs, jobs):
        if after is None:
            continue
        index = track_indices.get(id(before), len(tracks))
        if index == len(tracks):
            tracks.append([])
        head = heads.get(index)
        outcome = evaluate_job(
            head.outcome.job if head else None, after, Limits(), describe_changes
        )
        point = HistoryPoint(checkpoint_index, outcome, head.checkpoint_index if head else None)
        tracks[index].append(point)
        if outcome.state is not State.FAILED:
            new_heads[index] = point
    return new_heads


def _replace_metric(runs: Sequence[Run], metric: str) -> list[Run]:
    """Return those of `runs` that logged `metric`, with it as their ranking metric."""
    scored_runs = [replace(run, metric=metric) for run in runs if metric in _list_metrics(run)]
    if not scored_runs:
        choices = dict.fromkeys(name for run in runs for name in _list_metrics(run))
        raise InputError(
            f"No run has the metric '{metric}'. {suggest_choice(metric, choices)}",
            code="unknown-metric",
        )
    return scored_runs


def _list_metrics(run: Run) -> list[str]:
    names = (run.metric, *list_task_metrics(run.task))
    return [name for name in names if {name, f"train_{name}"} & run.metrics.keys()]
