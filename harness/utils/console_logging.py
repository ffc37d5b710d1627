"""Routes the messages of the `harness` logger to the console of the current command."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _ConsoleHandler(logging.Handler):
    """Passes each message to the newest of `targets`: (write function, minimum level)."""

    def __init__(self) -> None:
        super().__init__()
        self.targets: list[tuple[Callable[[str], None], int]] = [(_print_to_stderr, logging.INFO)]

    def emit(self, record: logging.LogRecord) -> None:
        write, level = self.targets[-1]
        if record.levelno >= level:
            write(record.getMessage())


def _print_to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


_handler = _ConsoleHandler()
_package_logger = logging.getLogger("harness")
_package_logger.addHandler(_handler)
_package_logger.setLevel(logging.INFO)
_package_logger.propagate = False


def get_logger(name: str) -> logging.Logger:
    """Return the logger of the module `name`. By default it prints to standard error."""
    return logging.getLogger(name)


@contextmanager
def redirect_messages(write: Callable[[str], None], level: int = logging.INFO) -> Iterator[None]:
    """Pass the messages of at least `level` to `write`, and discard the rest, until exit."""
    target = write, level
    _handler.targets.append(target)
    try:
        yield
    finally:
        _handler.targets.remove(target)
