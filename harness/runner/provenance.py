"""Builds a run from a job and its result, and records its provenance."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from harness.core.dataset import APP_SPLIT_INFO, DataSource
from harness.core.job import Job
from harness.core.run import JobResult, Run, Status
from harness.jobs.registry import get_job_kind
from harness.runner.working_tree import run_git

CI_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")


@dataclass(frozen=True)
class Provenance:
    """The fields of `Run` that describe the sweep and the working tree, and not the job."""

    overrides: tuple[str, ...]
    check_id: str | None
    commit: str | None = None
    branch: str | None = None
    is_dirty: bool = False
    sources: Mapping[str, DataSource | None] = field(default_factory=dict)  # by dataset name
    replaces_before_ms: int = 0

    @classmethod
    def from_working_tree(cls, overrides: Iterable[str], check_id: str | None) -> Provenance:
        """Combine `overrides` and `check_id` with the git status of the working directory."""
        status = run_git("--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno")
        lines = status.splitlines()
        headers = dict(line.split(" ", 2)[1:] for line in lines if line.startswith("# branch."))
        commit = headers.get("branch.oid")
        branch = headers.get("branch.head")
        if branch == "(detached)":
            branch = next(filter(None, map(os.environ.get, CI_BRANCH_VARIABLES)), None)
        return cls(
            tuple(overrides),
            check_id,
            commit=None if commit == "(initial)" else commit,
            branch=branch,
            is_dirty=any(not line.startswith("#") for line in lines),
        )

    def apply_sweep_options(self, job: Job, run: Run) -> Run:
        """Return `run`, which any sweep may have made, with this sweep's options for `job`."""
        run = replace(
            run,
            swept_keys=job.swept_keys,
            metric=job.metric.name,
            selection_rule=job.selection_rule,
            grid_position=job.grid_position,
            overrides=self.overrides,
            source=self.sources.get(job.dataset),
            expired_budget_seconds=None,
            replaces_before_ms=max(self.replaces_before_ms, run.replaces_before_ms),
        )
        return get_job_kind(job).apply_ranking(job, run)

    def build_run(self, job: Job, data: Any, result: JobResult) -> Run:
        """Return the run for the `result` of `job` on `data`. The store sets its id and time."""
        final_values = {name: curve[-1] for name, curve in result.curves.items()}
        status = Status.DROPPED if result.metadata.drop_decision else Status.FINISHED
        run = Run(
            run_id="",
            name=job.name,
            status=status if result.error is None else Status.FAILED,
            timestamp_ms=0,
            identity=job.identity,
            dataset=job.dataset,
            algorithm=job.algorithm,
            task=job.task,
            settings=job.settings,
            swept_keys=job.swept_keys,
            data_digest=job.data_key,
            target=None,
            split_info=APP_SPLIT_INFO,
            metric=job.metric.name,
            metrics={**final_values, **result.metrics},
            fold_scores=result.fold_scores,
            metadata=result.metadata,
            warnings=result.warnings,
            error=result.error,
            complexity_rank=job.complexity_rank,
            complexity_directions=job.complexity_directions,
            explicit_keys=job.explicit_keys,
            fingerprint=job.fingerprint,
            fingerprint_inputs=job.fingerprint_inputs,
            metric_digest=job.metric.digest,
            plots=job.artifact_policy.plots,
            has_model=result.model is not None,
            overrides=self.overrides,
            commit=self.commit,
            branch=self.branch,
            is_dirty=self.is_dirty,
            is_trial=job.is_trial,
            budget_seconds=job.budget_seconds,
            check_id=self.check_id,
            selection_rule=job.selection_rule,
            grid_position=job.grid_position,
            source=self.sources.get(job.dataset),
            replaces_before_ms=self.replaces_before_ms,
        )
        return get_job_kind(job).complete_run(job, data, result, run)
