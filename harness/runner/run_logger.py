"""Logs results in the background, so that the workers never wait for the store."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from harness.core.job import Job
from harness.core.prediction_archive import (
    PREDICTIONS_FILE,
    list_stored_rows,
    pack_targets,
    unpack_predictions,
)
from harness.core.run import JobResult, Run
from harness.jobs.cost_model import CostModel
from harness.jobs.tabular.fold_results import FoldResult, restore_fold_results
from harness.monitoring.training_summary import TrainingSummary, get_summary_file_name
from harness.planning.job_factory import SplitData
from harness.runner.run_cache import RunCache, is_reusable
from harness.tracking.location import StoreLocation
from harness.utils.console_logging import get_logger

if TYPE_CHECKING:
    from harness.tracking.store import Store
    from harness.tracking.writer import RunWriter

logger = get_logger(__name__)


MAX_CONCURRENT_REQUESTS = 32  # to hide a server's latency; a database file has one writer
UPLOAD_WINDOW_SECONDS = 0.5
MIN_CONCURRENT_UPLOADS = 6
CHEAP_JOB_SECONDS = 1.0
MAX_QUEUED_RUNS = 8


class RunLogger:
    """Writes runs to `experiment_name` at `location`, in threads that `stack` stops on exit.

    A new store is created while the first jobs run. `reuses_runs` is false under `--force`.
    """

    def __init__(
        self,
        location: StoreLocation,
        experiment_name: str,
        reuses_runs: bool,
        split_data: Mapping[str, SplitData],
        stack: ExitStack,
    ) -> None:
        self.location = location
        self._experiment_name = experiment_name
        self._reuses_runs = reuses_runs
        self._split_data = split_data
        self._stack = stack
        self._writer: RunWriter | None = None
        self._writer_lock = threading.Lock()
        self._thread_count = 1 if location.database else MAX_CONCURRENT_REQUESTS
        self._upload_queue: queue.SimpleQueue[tuple[Run, Job, JobResult] | None] = (
            queue.SimpleQueue()
        )
        self._logged_queue: queue.SimpleQueue[tuple[Job, Run] | Exception] = queue.SimpleQueue()
        self._has_started = False
        self._has_read_runs = False
        self._written_files: set[str] = set()
        self._shared_files_lock = threading.Lock()
        self._backlog: deque[tuple[Run, Job, JobResult]] = deque()  # uploads not yet started
        self._drops_uploads = False
        self._completion_times: deque[float] = deque(maxlen=MAX_CONCURRENT_REQUESTS)
        self._min_log_seconds = math.inf  # the shortest upload so far
        self.pending_count = 0
        self.runs: dict[Job, Run] = {}  # those that `poll_run` has received

    @property
    def writer(self) -> RunWriter:
        with self._writer_lock:
            if self._writer is None:
                from harness.tracking.store import open_store
                from harness.tracking.writer import RunWriter

                store = self._stack.enter_context(open_store(self.location))
                self._writer = RunWriter(
                    store, self._experiment_name, has_looked=self._has_read_runs
                )
            return self._writer

    @property
    def is_full(self) -> bool:
        """Whether the scheduler must wait for the store before it collects more results."""
        if self.location.database:
            return self.pending_count > MAX_QUEUED_RUNS
        return len(self._backlog) >= MAX_QUEUED_RUNS

    def read_run_cache(self) -> RunCache:
        if self.location.is_new:
            return RunCache()
        self._has_read_runs = True
        writer = self.writer
        writer.delete_orphaned_runs()
        return (
            load_run_cache(writer.store, writer.experiment_id) if self._reuses_runs else RunCache()
        )

    def start(self) -> None:
        if not self._has_started:
            self._has_started = True
            for _ in range(self._thread_count):
                threading.Thread(target=self._upload_runs, daemon=True).start()
                self._stack.callback(self._upload_queue.put, None)

    def submit(self, run: Run, job: Job, result: JobResult) -> None:
        self.pending_count += 1
        self._backlog.append((run, job, result))
        self._start_uploads()

    def drop_pending_uploads(self) -> None:
        """Stop starting uploads for jobs that are about as fast to refit as to upload."""
        if not (self._drops_uploads or self.location.database):
            self._drops_uploads = True
            logger.warning(
                "Stopping once finished jobs are on the server. Ctrl-C again drops them."
            )

    def poll_run(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds for a logged run, and return whether `runs` gained one."""
        self._start_uploads()
        try:
            logged = self._logged_queue.get(timeout=timeout)
        except queue.Empty:
            return False
        if isinstance(logged, Exception):
            raise logged
        self.pending_count -= 1
        job, run = logged
        self.runs[job] = run
        return True

    def load_folds(self, run: Run, data: SplitData) -> dict[int, FoldResult]:
        """Return the fold results of `run` on `data`, with their predictions."""
        if run.metadata.targets_file is None:
            return {}
        store = self.writer.store
        content = store.read_artifact(run.run_id, PREDICTIONS_FILE)
        rows = list_stored_rows(data.dataset, data.splits)
        return restore_fold_results(run, unpack_predictions(content, rows)) if content else {}

    def _start_uploads(self) -> None:
        """Start as many uploads as recently completed in one window. More would delay Ctrl-C."""
        window_start = time.monotonic() - max(UPLOAD_WINDOW_SECONDS, 1.5 * self._min_log_seconds)
        max_upload_count = MIN_CONCURRENT_UPLOADS + sum(
            completion_time > window_start for completion_time in self._completion_times.copy()
        )
        while self._backlog and (
            self._drops_uploads or self.pending_count - len(self._backlog) < max_upload_count
        ):
            run, job, result = self._backlog.popleft()
            if self._drops_uploads and CostModel.estimate_rerun_seconds(run) < CHEAP_JOB_SECONDS:
                self.pending_count -= 1
            else:
                self._upload_queue.put((run, job, result))

    def _write_shared_files(self, run: Run, data: SplitData) -> None:
        """Write the targets and training summary of `data`, unless a run before `run` did."""
        from harness.tracking.retry import STORE_ERRORS

        files = {}
        with self._shared_files_lock:
            if (name := run.metadata.targets_file) and name not in self._written_files:
                files[name] = pack_targets(data.dataset, data.splits)
            if (name := get_summary_file_name(run)) not in self._written_files and not run.error:
                summary = TrainingSummary.from_dataset(data.dataset, data.splits.final.train)
                files[name] = summary.to_json()
            if files:
                store = self.writer.store
                try:
                    store.write_files(store.get_targets_uri(self.writer.experiment_id), files)
                except STORE_ERRORS as error:
                    raise store.wrap_error(error) from None
                self._written_files.update(files)

    def _upload_runs(self) -> None:
        try:
            writer = self.writer
            for run, job, result in iter(self._upload_queue.get, None):
                dataset = None
                if data := self._split_data.get(job.data_key):
                    self._write_shared_files(run, data)
                    dataset = data.dataset
                can_reuse = partial(is_reusable, job) if self._reuses_runs else None
                start_time = time.monotonic()
                run = writer.log_run(run, job, dataset, result, can_reuse)
                self._completion_times.append(time.monotonic())
                self._min_log_seconds = min(self._min_log_seconds, time.monotonic() - start_time)
                self._logged_queue.put((job, run))
        except Exception as error:
            self._logged_queue.put(error)


def load_run_cache(store: Store, experiment_id: str) -> RunCache:
    return RunCache(
        store.read_runs(experiment_id),
        store.read_runs(experiment_id, deleted=True),
        store.find_incomplete_run_ids,
    )
