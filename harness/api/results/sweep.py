"""The result of `harness.run`."""

from collections.abc import Mapping
from typing import Any

from harness.analysis import analyze_runs
from harness.api.results.comparison import Comparison
from harness.config.request import InMemorySplit, get_test_frame_key
from harness.core.run import Run, Status
from harness.runner.sweep import SweepSummary


class SweepResult(Comparison):
    """The comparison for the datasets of one sweep, and the outcome of that sweep.

    The verdicts, findings and leaderboard include the experiment's previous runs that are still
    current. `predict`, `show` and `export` accept this object in place of a run.

    Attributes:
        runs: The runs of this sweep only.
        ran: The number of jobs that were run.
        reused: The number of jobs whose existing run was reused.
        stopped_early: The reason why the sweep stopped early, or None.
    """

    def __init__(self, name: str, summary: SweepSummary, frames: Mapping[str, Any]) -> None:
        selection = summary.selection.restrict_to({run.run_id for run in summary.runs})
        analysis = summary.analysis if selection is summary.selection else analyze_runs(selection)
        super().__init__(name, summary.runs, analysis=analysis)
        self._experiment_analysis = summary.analysis
        self.ran = len(summary.runs) - summary.reused_count
        self.reused = summary.reused_count
        self.stopped_early = summary.stop_reason
        self.frames = dict(frames)
        for dataset in {run.dataset for run in summary.runs}:
            test_frame = frames.get(get_test_frame_key(dataset))
            if test_frame is not None:
                self.frames[dataset] = InMemorySplit(frames.get(dataset), test_frame)

    @property
    def failed(self) -> list[Run]:
        return [run for run in self.runs if run.status is Status.FAILED]
