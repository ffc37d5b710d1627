"""The messages between an executor and its worker processes."""

import pickle
import traceback
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple, Protocol

from harness.core.job import UserModule
from harness.core.work_item import Resources
from harness.executors.tasks import MetricPoint

# Fast tasks go to a worker together, in chunks of about this duration.
CHUNK_SECONDS = 0.2
# A worker's first output. Whatever precedes it was printed by Python's start-up.
HANDSHAKE = b"harness worker\n"


class Request(NamedTuple):
    pickled_call: bytes
    data_file_name: str  # in the scratch directory
    imports: tuple[str, ...]
    resources: Resources


class WorkerEnvironment(NamedTuple):
    """Where a worker finds the user's code, and its index among the workers of its machine."""

    sys_path: tuple[str, ...]
    working_directory: str
    user_modules: tuple[tuple[str, UserModule], ...] = ()
    slot: int = 0


class Reply(NamedTuple):
    pickled_value: bytes = b""
    error: str | None = None
    seconds: float | None = None


class MetricMessage(NamedTuple):
    request_index: int
    points: Sequence[MetricPoint]


# The replies end a chunk. They cover its first requests: all, unless those are slow or large.
type WorkerMessage = MetricMessage | list[Reply]


class WorkerCrashError(Exception):
    """The worker process ended before it replied. The message gives the cause."""


class WorkerInterruptedError(Exception):
    """The worker process was killed to cancel a task. No other task of its chunk is at fault."""


class WorkerLostError(Exception):
    """The worker is closed or has left the cluster."""


class Worker(Protocol):
    """Runs one chunk at a time, driven by one thread."""

    def start(self) -> None:
        """Block until the worker is ready for requests."""

    def run_chunk(self, requests: list[Request]) -> Iterator[WorkerMessage]:
        """Send `requests`, and yield each message in turn. The caller stops after the replies."""

    def interrupt(self) -> None:
        """Make the current or next `run_chunk` raise `WorkerInterruptedError`, from any thread."""


def send_message(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def format_exception(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()
