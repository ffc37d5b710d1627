"""The ensemble job kind: a tabular job whose model blends those of other jobs."""

from functools import partial

from harness.core.job import EnsembleSpec, Job
from harness.core.run import Run
from harness.jobs.ensemble.planner import EnsemblePlanner
from harness.jobs.tabular.evaluation import evaluate_item
from harness.jobs.tabular.kind import TabularKind


class EnsembleKind(TabularKind[EnsembleSpec]):
    is_deferred = True
    # Its folds are scored from the members' stored predictions, which exclude the training rows.
    execute_item = staticmethod(partial(evaluate_item, always_scores_train=True))
    planner_class = EnsemblePlanner

    def restore_job(self, job: Job[EnsembleSpec], run: Run) -> Job[EnsembleSpec] | None:
        blend = run.metadata.blend
        if blend is None or len(blend.member_names) != len(job.spec.members):
            return None
        return super().restore_job(job.replace_spec(blend=blend), run)

    def needs_training(self, job: Job[EnsembleSpec]) -> bool:
        return not job.spec.member_fits
