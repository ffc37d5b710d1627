"""The interface of a finding rule, and helpers for its message and advice."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from harness.analysis.results import Entry, Ranking
from harness.core.dataset import Advice, Finding
from harness.core.run import Run
from harness.utils.formatting import format_count, format_list

MIN_RANGE_LENGTH = 5


class FindingRule(Protocol):
    def __call__(self, ranking: Ranking) -> Iterable[Finding]:
        """Return the findings about `ranking`. Each code needs an entry in docs/findings.md."""


def describe_jobs(entries: Sequence[Entry], verb: str) -> str:
    """Name one of `entries`, or count several, followed by the matching form of `verb`."""
    if len(entries) == 1:
        return f"{entries[0].name} {verb.replace('(s)', 's')}"
    names = format_list([entry.name for entry in entries], 2)
    return f"{format_count(len(entries), 'job')} ({names}) {verb.replace('(s)', '')}"


def build_rerun_advice(run: Run, changes: Mapping[str, str]) -> Advice:
    """Return the command of the sweep of `run`, with the algorithm settings in `changes`.

    A sweep of Python objects has no command, so its advice holds only the overrides.
    """
    values_by_key = {
        f"grid.{run.algorithm}.{setting.removeprefix('algorithm.')}": values
        for setting, values in changes.items()
    }
    overrides = tuple(f"{key}={values}" for key, values in values_by_key.items())
    if not run.overrides:
        return Advice(settings=overrides)
    arguments = [
        argument
        for argument in run.overrides
        if argument.partition("=")[0].lstrip("+") not in values_by_key
    ]
    return Advice(command=("run", *arguments, *overrides))


def format_sweep(values: Sequence[float]) -> str:
    """Format ascending `values` as a sweep, without rounding, so that finished runs are reused.

    >>> format_sweep([1, 3, 5, 7, 9]), format_sweep([0.1, 1, 10])
    ('range(1,10,2)', '0.1,1,10')
    """
    if len(values) >= MIN_RANGE_LENGTH and all(isinstance(value, int) for value in values):
        steps = range(int(values[0]), int(values[-1]) + 1, int(values[1] - values[0]))
        if len(steps) == len(values) and list(steps) == list(values):
            return repr(steps).replace(" ", "")
    return ",".join(map(repr, values))
