"""The result of `JobKind.plan_jobs`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console

from harness.analysis.settings import group_by
from harness.config.schema import SweepOptions
from harness.core.dataset import OUTER_FOLD_KEY, DataSource
from harness.core.job import EnsembleSpec, Job, UserModule
from harness.core.redaction import Redactor
from harness.executors.base import Executor
from harness.planning.job_factory import SplitData
from harness.planning.planner import Plan
from harness.reporting.plan import print_datasets, print_plan
from harness.utils.formatting import format_list

MAX_RETAINED_CELL_COUNT = 1_000_000  # of the tables that a reused worker may still hold


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SweepPlan:
    options: SweepOptions
    plan: Plan
    redactor: Redactor
    job_data: Mapping[str, Any]  # by `Job.data_key`: the `data` argument of the kind's methods
    input_paths: frozenset[str]
    split_data: Mapping[str, SplitData] = field(default_factory=dict)  # the tables in `job_data`
    sources: Mapping[str, DataSource | None] = field(default_factory=dict)  # by dataset name
    # Replaces the executor that `options.executor` describes.
    open_executor: Callable[[], AbstractContextManager[Executor]] | None = None

    @property
    def jobs(self) -> tuple[Job, ...]:
        """All jobs except the trials of searches, which are created while the sweep runs."""
        return self.plan.jobs

    @property
    def example_jobs(self) -> list[Job]:
        """`jobs` with blends first, one job of each search, and the reserve of a budget."""
        return [
            *sorted(self.plan.jobs, key=lambda job: not isinstance(job.spec, EnsembleSpec)),
            *(search.example_job for search in self.plan.searches),
            *(candidate.job for candidate in self.plan.candidates if candidate.job.is_trial),
        ]

    @property
    def trials(self) -> int:
        return len(self.plan.searches) * (self.options.trials or 0)

    @property
    def user_modules(self) -> dict[str, UserModule]:
        return {name: code for job in self.example_jobs for name, code in job.user_modules.items()}

    @property
    def versions(self) -> dict[str, str]:
        jobs = self.example_jobs
        libraries = {name: version for job in jobs for name, version in job.libraries.items()}
        return {"python": jobs[0].fingerprint_inputs["python"], **libraries}

    @property
    def allows_worker_reuse(self) -> bool:
        """Whether the workers will hold little data, and no code that may be edited."""
        for job in self.example_jobs:
            # A package may be reinstalled at the same version.
            uses_package = any(key.startswith("package:") for key in job.fingerprint_inputs)
            if uses_package or job.user_modules or None in (job.fingerprint, job.metric.digest):
                return False
        cell_count = sum(data.dataset.features.size for data in self.split_data.values())
        return cell_count <= MAX_RETAINED_CELL_COUNT

    def describe(
        self,
        console: Console,
        pending_count: int,
        rerun_counts: Mapping[str, int],
        worker_count: int | None,
        with_findings: bool = False,
    ) -> None:
        """Print the datasets and the job counts to `console`.

        Args:
            console: The output.
            pending_count: The number of jobs that have no reusable run.
            rerun_counts: How many of those have an outdated run, by reason.
            worker_count: The number of workers, or None for a dry run.
            with_findings: Print the findings on the data, which otherwise follow the results.
        """
        jobs = self.example_jobs
        # The outer folds of a nested split are subsets of one table, which is described once.
        full_jobs = [job for job in jobs if not isinstance(job.settings.get(OUTER_FOLD_KEY), int)]
        if self.split_data:
            self._print_datasets(full_jobs or jobs, console, with_findings)
        notes = [
            f"{key} applies to {', '.join(names)}"
            for key, names in self.plan.algorithms_by_parameter.items()
        ]
        notes += _format_skipped_counts(self.plan.skipped_counts)
        notes += [f"{count:,} to run again: {reason}" for reason, count in rerun_counts.items()]
        notes += self.plan.notes
        if 0 < len(full_jobs) < len(jobs):
            notes.append("Each job runs in each outer fold, and once on all rows for the model.")
        print_plan(
            self.options.name,
            len(self.jobs),
            pending_count,
            len(self.plan.searches),
            self.trials,
            worker_count,
            notes,
            console,
        )

    def _print_datasets(self, jobs: list[Job], console: Console, with_findings: bool) -> None:
        data_by_key = {job.data_key: self.split_data[job.data_key] for job in jobs}
        generated_names = {
            job.dataset
            for job in jobs
            if job.config["dataset"].get("_target_", "").startswith(("sklearn.", "harness."))
        }
        tables = [(data.dataset, data.splits) for data in data_by_key.values()]
        print_datasets(tables, generated_names, console, self.redactor.redact_text, with_findings)

    def __repr__(self) -> str:
        return f"<plan of {len(self.jobs) + self.trials:,} jobs for '{self.options.name}'>"


def _format_skipped_counts(counts: Mapping[str, int]) -> Iterator[str]:
    """Yield one line for all reasons in `counts` that differ only in a final "(dataset)"."""
    for cause, reasons in group_by(counts, lambda reason: reason.partition(" (")[0]).items():
        description = reasons[0]
        if len(reasons) > 1:
            datasets = [reason.removeprefix(f"{cause} (")[:-1] for reason in reasons]
            description = f"{cause} ({format_list(datasets)})"
        yield f"{sum(counts[reason] for reason in reasons):,} skipped: {description}"
