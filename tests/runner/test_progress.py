from unittest.mock import Mock

from harness.core.work_item import WorkItem
from harness.executors.tasks import TaskFinished, TaskStarted
from harness.reporting.console import create_console
from harness.reporting.progress import ProgressReporter
from tests.support.jobs import create_scheduler, open_plan


def test_progress_names_longest_running_job(capsys, monkeypatch):
    clock = Mock(return_value=0.0)
    executor = Mock()

    def iter_events():
        fast_task, slow_task = (call.args[0] for call in executor.submit.call_args_list)
        yield from (TaskStarted(fast_task), TaskStarted(slow_task), TaskFinished(fast_task))
        for clock.return_value in range(25):
            yield None
        yield TaskFinished(slow_task)

    with open_plan("dataset=wine", "algorithm=tree,svm") as plan:
        monkeypatch.setattr("time.monotonic", clock)
        scheduler = create_scheduler(executor, plan)
        scheduler.progress = ProgressReporter(create_console(quiet=False), str)
        scheduler.progress.start(2)
        for job in plan.jobs:
            scheduler.submit(WorkItem((job,)), lambda outcome: None)
        executor.poll_event.side_effect = iter_events()
        scheduler.run()

    expected_lines = [f"0/2 jobs; wine svm has run for 0:00:{seconds}" for seconds in (11, 22)]
    assert capsys.readouterr().err.splitlines() == expected_lines
