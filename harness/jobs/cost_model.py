"""Estimates of the time and memory that jobs need."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.core.run import Run
from harness.core.work_item import WorkItem
from harness.fitting.shared_fits import estimate_fit_memory
from harness.planning.job_factory import SplitData

LARGE_CELL_COUNT = 200_000
MAX_JOBS_PER_ITEM = 64  # keeps progress visible, and limits the work that an interruption loses
MAX_PREDICTION_BYTES_PER_ITEM = 256 * 2**20
FLOAT_BYTES = 8
MATRIX_COPY_COUNT = 3  # the encoded rows, the estimator's copy, and its working arrays
SCORING_COPY_COUNT = 4  # of one job's predictions
BLEND_OVERHEAD_SECONDS = 0.7
BLEND_EXTRA_ROW_COUNT = 10_000  # predicted to score a blend and to explain it


@dataclass(frozen=True)
class CostModel:
    """Estimates costs on `data`. The static methods extrapolate from finished runs alone."""

    data: SplitData

    @staticmethod
    def estimate_fit_seconds(*runs: Run) -> float:
        """Return the total time to fit one part of each of `runs` again."""
        return sum(run.metrics.get("fit_seconds", 0) for run in runs)

    @staticmethod
    def estimate_rerun_seconds(run: Run) -> float:
        """Return the time to fit every fold and the final model of `run` again."""
        return CostModel.estimate_fit_seconds(run) * (run.split_info.fold_count + 1)

    def estimate_job_seconds(self, part_seconds: float) -> float:
        """Return the time of a whole job, of which one part takes `part_seconds`."""
        return part_seconds * len(self.data.splits.parts)

    def estimate_blend_seconds(self, predict_seconds: Iterable[float]) -> float:
        """Return the time to blend fitted members that take `predict_seconds` per 1,000 rows."""
        row_count = len(self.data.splits.final.held_out) + BLEND_EXTRA_ROW_COUNT
        return BLEND_OVERHEAD_SECONDS + sum(predict_seconds) * row_count / 1000

    def estimate_memory_bytes(self, item: WorkItem) -> int:
        """Return the peak memory of a worker that executes `item`."""
        sizes = self.data.sizes
        row_count = max(len(self.data.splits.parts[max(part, 0)].train) for part in item.parts)
        return (
            MATRIX_COPY_COUNT * FLOAT_BYTES * sizes.rows * sizes.columns
            + (len(item.jobs) + SCORING_COPY_COUNT) * self._prediction_bytes
            + max(estimate_fit_memory(job, row_count, sizes.classes) for job in item.jobs)
        )

    @property
    def is_large(self) -> bool:
        """Whether copying or preprocessing the table is a significant cost."""
        return self.data.dataset.features.size > LARGE_CELL_COUNT

    @property
    def max_jobs_per_item(self) -> int:
        """The limit for a shared fit, which holds the predictions of all its jobs at once."""
        job_count = MAX_PREDICTION_BYTES_PER_ITEM // self._prediction_bytes
        return max(min(MAX_JOBS_PER_ITEM, job_count), 1)

    @property
    def _prediction_bytes(self) -> int:
        return FLOAT_BYTES * self.data.sizes.rows * (self.data.sizes.classes + 3)
