"""Explains each recommended model in a worker, and stores the explanation with its run."""

import logging
from dataclasses import replace
from functools import partial

from harness.core.job import Job
from harness.core.prediction_archive import PREDICTIONS_FILE
from harness.core.run import Run
from harness.core.work_item import WorkItem
from harness.executors.tasks import TaskFinished
from harness.inspection.explanation import EXPLANATION_FILE
from harness.jobs.tabular.explanation import explain_model
from harness.jobs.tabular.work_items import list_imports
from harness.runner.post_sweep.base import PostSweepStep, SweepContext

logger = logging.getLogger(__name__)

# The estimated work for one model. Only a slow model reaches the maximum.
MAX_SECONDS = 0.5
MIN_SECONDS = 0.1


class ExplanationStep(PostSweepStep):
    """If the budget is spent, a later sweep explains the models."""

    def run(self, context: SweepContext) -> None:
        if context.plan.options.artifacts == "none" or not (queue := _list_runs(context)):
            return
        from harness.tracking.files import (
            MODEL_DIRECTORY,
            PICKLE_FILE,  # imports MLflow
        )

        seconds = min(MAX_SECONDS, context.budget.remaining_seconds / 2 / len(queue))
        if seconds < MIN_SECONDS:
            return
        store = context.store

        def submit_next_run() -> None:
            if not queue:
                return
            job, run = queue.pop(0)
            model = None
            predictions = None
            if run.has_model:
                model = store.read_files(run.run_id, MODEL_DIRECTORY).get(PICKLE_FILE)
            if run.metadata.targets_file:
                predictions = store.read_artifact(run.run_id, PREDICTIONS_FILE)
            context.scheduler.submit(
                WorkItem((job,), imports=list_imports(job)),
                partial(store_explanation, run),
                partial(explain_model, run.task, model, predictions, seconds),
            )

        def store_explanation(run: Run, outcome: TaskFinished) -> None:
            explanation, error = outcome.value or (None, outcome.error)
            if error:
                logger.warning("The columns that drive %s could not be found: %s", run.name, error)
            if explanation:
                run = replace(
                    run, metadata=replace(run.metadata, top_features=explanation.top_features)
                )
                context.update_run(store.update_run(run, {EXPLANATION_FILE: explanation.to_json()}))
            submit_next_run()

        # An item holds a model, which may be large, so there is at most one for each worker.
        for _ in range(context.scheduler.worker_count):
            submit_next_run()
        context.scheduler.run(context.budget.start_step_timer())


def _list_runs(context: SweepContext) -> list[tuple[Job, Run]]:
    """Return the recommended runs that lack an explanation, each with a job on the same rows."""
    job_by_rows = {(run.data_digest, run.split_info): job for job, run in context.runs.items()}
    pair_by_run_id = {run.run_id: (job, run) for job, run in context.runs.items()}
    pairs = {}
    for entry in filter(None, (ranking.recommended for ranking in context.rankings)):
        if entry.run.run_id in pair_by_run_id:
            job, run = pair_by_run_id[entry.run.run_id]
        else:  # workers have only this sweep's code, which may not load an earlier model
            run = entry.run
            peer = job_by_rows.get((run.data_digest, run.split_info))
            if (
                peer is None
                or not run.fingerprint_inputs.items() <= peer.fingerprint_inputs.items()
            ):
                continue
            job = peer
        if run.metadata.top_features is None and (run.has_model or run.metadata.no_model_reason):
            pairs[run.run_id] = job, run
    return list(pairs.values())
