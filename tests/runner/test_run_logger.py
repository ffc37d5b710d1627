from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import Mock

from harness.runner.run_logger import RunLogger
from harness.tracking.location import StoreLocation
from tests.support.runs import make_run


def test_interrupt_uploads_only_started_or_costly_runs():
    uploaded_runs = []
    with ExitStack() as stack:
        logger = RunLogger(StoreLocation("http://server", None), "x", False, {}, stack)
        logger._writer = SimpleNamespace(log_run=lambda run, *_: uploaded_runs.append(run) or run)
        runs = [make_run(extra={"fit_seconds": 60 if n == 30 else 0.01}) for n in range(40)]
        for run in runs:
            logger.submit(run, Mock(), None)
        assert logger.is_full
        logger.drop_pending_uploads()
        logger.start()
        while logger.pending_count:
            logger.poll_run(0.01)
    assert sorted(uploaded_runs, key=lambda run: run.timestamp_ms) == [*runs[:6], runs[30]]
