"""The progress of a sweep: a bar in a terminal, and otherwise periodic lines."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Self

import rich.progress
from rich.console import Console
from rich.text import Text

from harness.core.run import Run
from harness.reporting.renderers.terminal import print_wrapped

LINE_INTERVAL_SECONDS = 5
LONG_JOB_SECONDS = 10
MAX_REPORTED_FAILURES = 20


class ProgressReporter:
    """Prints progress on `console`, and applies `redact` to each message."""

    def __init__(self, console: Console, redact: Callable[[str], str]) -> None:
        self._console = console
        self._redact = redact
        self._bar: rich.progress.Progress | None = None
        self._total_count = self._done_count = self._failure_count = 0
        self._start_time = self._first_result_time = time.monotonic()
        self._last_line_time = self._last_long_job_time = self._start_time

    def start(self, total_count: int) -> None:
        self._total_count = total_count
        self._start_time = time.monotonic()
        if total_count and self._console.is_terminal:
            self._bar = rich.progress.Progress(
                rich.progress.BarColumn(),
                rich.progress.MofNCompleteColumn(),
                "jobs,",
                rich.progress.TimeRemainingColumn(),
                "left",
                console=self._console,
                transient=True,
                refresh_per_second=4,
                speed_estimate_period=600,
            )
            self._bar.add_task("", total=total_count)
            self._bar.start()

    def advance(self) -> None:
        self._done_count += 1
        self._total_count = max(self._total_count, self._done_count)  # a budget can add jobs
        remaining_count = self._total_count - self._done_count
        now = time.monotonic()
        if self._done_count == 1:  # the estimate excludes the first job, which includes start-up
            self._first_result_time = self._last_line_time = now
        if self._bar:
            self._bar.update(self._bar.task_ids[0], total=self._total_count, advance=1)
        elif remaining_count and now - self._last_line_time > LINE_INTERVAL_SECONDS:
            self._last_line_time = now
            seconds_per_job = (now - self._first_result_time) / (self._done_count - 1)
            remaining_time = timedelta(seconds=round(seconds_per_job * remaining_count))
            self._print_count(f", {remaining_time} left")

    def report_running_job(self, name: str, seconds: float) -> None:
        """Print that job `name` has run for `seconds`, at growing intervals, if there is no bar."""
        now = time.monotonic()
        interval = max(LONG_JOB_SECONDS, seconds / 3)
        if not self._bar and min(seconds, now - self._last_long_job_time) > interval:
            self._last_long_job_time = now
            self._print_count(f"; {name} has run for {timedelta(seconds=round(seconds))}")

    def report_failure(self, run: Run) -> None:
        self._failure_count += 1
        if self._failure_count <= MAX_REPORTED_FAILURES:
            line = Text.assemble(("failed: ", "red"), f"{run.name}: {run.error}")
            print_wrapped(line, self._console, self._console.width)
        elif self._failure_count == MAX_REPORTED_FAILURES + 1:
            self.print_message("More jobs have failed; the final report counts them.")

    def print_message(self, message: str) -> None:
        self._console.print(Text(self._redact(message)))

    def finish(self) -> None:
        self.__exit__()
        if self._total_count:
            self._print_count(f" done in {time.monotonic() - self._start_time:.1f} s")

    def _print_count(self, suffix: str) -> None:
        self.print_message(f"{self._done_count:,}/{self._total_count:,} jobs{suffix}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
