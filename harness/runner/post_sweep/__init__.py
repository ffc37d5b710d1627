"""The steps that follow a sweep's searches, and their registry."""

from harness.runner.post_sweep.base import PostSweepStep, SweepContext
from harness.runner.post_sweep.blending import BlendStep
from harness.runner.post_sweep.explanation import ExplanationStep
from harness.runner.post_sweep.fallback import FallbackStep
from harness.runner.post_sweep.leak_scoring import LeakScoringStep
from harness.runner.post_sweep.refit import RefitStep

POST_SWEEP_STEPS: tuple[PostSweepStep, ...] = (
    FallbackStep(),
    BlendStep(),
    RefitStep(),
    LeakScoringStep(),
    ExplanationStep(),
)


def run_post_sweep_steps(context: SweepContext, *, adds_jobs: bool) -> None:
    """Run the steps whose attribute equals `adds_jobs` on `context`, unless the sweep stopped."""
    for step in POST_SWEEP_STEPS:
        if step.adds_jobs == adds_jobs and not context.scheduler.stop_reason:
            step.run(context)
