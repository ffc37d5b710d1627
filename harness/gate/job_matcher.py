"""Matches jobs to those of a baseline by dataset, algorithm and swept values."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from harness.analysis.settings import UNSET, group_by, is_number
from harness.gate.baseline import JobScores, to_json_key

JobPair = tuple[JobScores | None, JobScores | None]


def match_jobs(before: Sequence[JobScores], after: Sequence[JobScores]) -> list[JobPair]:
    """Pair the jobs of `before` and `after`. Each job occurs once, with None if it has no match."""
    old_groups = group_by(before, attrgetter("dataset", "algorithm"))
    new_groups = group_by(after, attrgetter("dataset", "algorithm"))
    return [
        pair
        for key in sorted({*old_groups, *new_groups})
        for pair in _match_algorithm_jobs(old_groups.get(key, []), new_groups.get(key, []))
    ]


def _match_algorithm_jobs(before: list[JobScores], after: list[JobScores]) -> Iterator[JobPair]:
    """Pair `before` and `after`, the jobs of one algorithm, by increasingly lenient criteria."""
    old_axes = {key for job in before for key in job.swept}
    new_axes = {key for job in after for key in job.swept}
    # (axes that must be equal, key function for their values, maximum pairs for equal values)
    passes: list[tuple[set[str], Callable[[Any], Hashable], int | None]] = [
        (old_axes | new_axes, to_json_key, None),
        (old_axes | new_axes, _to_numeric_key, None),
        # An added or removed axis has no value in common with the other side: pair the best jobs.
        (old_axes & new_axes, _to_numeric_key, 1),
    ]
    for axes, to_key, max_pairs in passes:
        new_groups = _group_by_values(after, sorted(axes), to_key)
        pairs = [
            pair
            for values, jobs in _group_by_values(before, sorted(axes), to_key).items()
            for pair in zip(jobs[:max_pairs], new_groups.get(values, ()), strict=False)
        ]
        yield from pairs
        old_ids = {id(old) for old, _ in pairs}
        new_ids = {id(new) for _, new in pairs}
        before = [job for job in before if id(job) not in old_ids]
        after = [job for job in after if id(job) not in new_ids]
    yield from ((job, None) for job in before)
    yield from ((None, job) for job in after)


def _group_by_values(
    jobs: Sequence[JobScores], axes: Sequence[str], to_key: Callable[[Any], Hashable]
) -> dict[tuple[Hashable, ...], list[JobScores]]:
    """Group `jobs` by their values of `axes`, with the best job first in each group."""
    return group_by(
        sorted(jobs, key=lambda job: -job.signed_score),
        lambda job: tuple(to_key(job.settings[k]) if k in job.settings else UNSET for k in axes),
    )


def _to_numeric_key(value: Any) -> Hashable:
    """Return a key for `value` under which 1 equals 1.0, so that `C=1` matches `C: 1.0`."""
    return value if is_number(value) else to_json_key(value)
