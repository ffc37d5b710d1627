import signal
from unittest.mock import Mock

import pytest

from harness.core.errors import HarnessError
from harness.core.run import JobResult
from harness.core.work_item import PartResult, WorkItem
from harness.executors.tasks import TaskFinished
from harness.runner.job_evaluator import JobEvaluator
from tests.support.jobs import InlineExecutor, create_scheduler, make_plan


class RecordingExecutor(InlineExecutor):
    """Records each submitted item, and replaces its outcome with that of `get_outcome`."""

    def __init__(self, get_outcome=None):
        super().__init__()
        self.items = []
        self._get_outcome = get_outcome

    def submit(self, task):
        self.items.append(task.label)
        super().submit(task)

    def poll_event(self, timeout):
        if self._get_outcome and self.tasks:
            return self._get_outcome(self.tasks.popleft())
        return super().poll_event(timeout)


def succeed(task):
    item = task.label
    return TaskFinished(task, [[PartResult(part) for part in item.parts] for _ in item.jobs])


def evaluate_plan(sweep_plan, executor):
    """Return the completed jobs of `sweep_plan`, all of which have six parts."""
    completed_jobs = []
    scheduler = create_scheduler(executor, sweep_plan)
    JobEvaluator(scheduler, completed_jobs.extend).submit(dict.fromkeys(sweep_plan.jobs, range(6)))
    scheduler.run()
    return completed_jobs


@pytest.fixture(scope="module")
def ridge_plan():
    return make_plan("dataset=diabetes", "algorithm=ridge", "algorithm.alpha=1,2", "plots=none")


@pytest.fixture
def scheduler(ridge_plan):
    return create_scheduler(InlineExecutor(), ridge_plan)


@pytest.fixture
def submit(scheduler, ridge_plan):
    """Return a function that submits a call, and returns the mock that receives its outcome."""

    def submit_function(function):
        on_outcome = Mock()
        scheduler.submit(WorkItem(ridge_plan.jobs[:1]), on_outcome, function)
        return on_outcome

    return submit_function


def test_run_passes_shared_data_to_function(scheduler, submit):
    on_outcome = submit(lambda shared: shared[0].name)

    assert scheduler.run()
    assert on_outcome.call_args.args[0].value == "diabetes"


def test_run_expired_cancels_pending_items(scheduler, submit):
    first = submit(len)
    second = submit(len)

    assert not scheduler.run(is_expired=lambda: first.called)
    second.assert_not_called()


def test_run_after_expiry_executes_later_items(scheduler, submit):
    submit(len)
    scheduler.run(is_expired=lambda: True)
    later = submit(len)

    assert scheduler.run()
    assert later.call_args.args[0].value == 2


def test_run_interrupted_delivers_finished_item_only(scheduler, submit):
    first = submit(lambda shared: signal.raise_signal(signal.SIGINT))
    second = submit(len)

    with pytest.raises(KeyboardInterrupt):
        scheduler.run()

    first.assert_called_once()
    second.assert_not_called()


def test_submit_after_stop_is_ignored(scheduler, submit):
    scheduler.stop_reason = "a job failed"
    on_outcome = submit(len)
    scheduler.run()

    on_outcome.assert_not_called()


def test_evaluator_lost_shared_item_retries_each_job(ridge_plan):
    def lose_shared_items(task):
        return TaskFinished(task, error="crash") if len(task.label.jobs) > 1 else succeed(task)

    executor = RecordingExecutor(lose_shared_items)

    assert set(evaluate_plan(ridge_plan, executor)) == set(ridge_plan.jobs)
    assert sum(len(item.jobs) == 1 for item in executor.items) == 12


def test_evaluator_failed_part_cancels_other_parts(ridge_plan):
    def fail(task):
        failure = PartResult(task.label.parts[0], result=JobResult(error="ValueError"))
        return TaskFinished(task, [[failure] for _ in task.label.jobs])

    get_outcome = Mock(side_effect=fail)
    evaluate_plan(ridge_plan, RecordingExecutor(get_outcome))

    get_outcome.assert_called_once()


def test_evaluator_dependent_final_fit_receives_folds():
    sweep_plan = make_plan(
        "dataset=diabetes", "algorithm=ridge", "algorithm.alpha=1", "split.test_size=0", "plots=all"
    )
    executor = RecordingExecutor(succeed)
    (job,) = evaluate_plan(sweep_plan, executor)

    assert len(executor.items[-1].previous_results[job]) == 5


def test_run_executor_failure_drains_run_logger(ridge_plan):
    executor = Mock(poll_event=Mock(side_effect=HarnessError("lost", code="dask-scheduler-lost")))
    scheduler = create_scheduler(executor, ridge_plan)
    run_logger = scheduler.run_logger
    run_logger.pending_count = 3

    def poll_run(timeout):
        run_logger.pending_count -= 1
        return False

    run_logger.poll_run = poll_run
    scheduler.submit(WorkItem(ridge_plan.jobs[:1]), Mock())

    with pytest.raises(HarnessError, match="lost"):
        scheduler.run()

    assert run_logger.pending_count == 0
