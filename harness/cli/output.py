"""Writes results to stdout. Libraries are imported only when a console is needed."""

import errno
import io
import os
import sys
from typing import TYPE_CHECKING, Any

from harness.core.errors import WriteError
from harness.reporting import MAX_LINE_WIDTH, sanitize_text

if TYPE_CHECKING:
    from harness.reporting.result import DocumentResult


def print_result(result: DocumentResult, format: str = "table") -> None:
    if format != "table":
        print_text(result.render(format), is_data=format == "csv")
        return
    from harness.reporting.console import Console

    console = Console()
    console.width = min(console.width, MAX_LINE_WIDTH) if console.is_terminal else MAX_LINE_WIDTH
    result.print(console)


def print_text(text: str, *, is_data: bool = False) -> None:
    """Print `text` without control characters. With `is_data`, a pipe gets it verbatim."""
    if not is_data or sys.stdout.isatty():
        text = sanitize_text(text)
    print(text.removesuffix("\n"))


def open_streams() -> None:
    """Reopen stdout as UTF-8, so that writing to a closed or full one raises `WriteError`."""
    for descriptor, flags in enumerate((os.O_RDONLY, os.O_RDONLY, os.O_RDWR)):
        try:
            os.fstat(descriptor)
        except OSError:  # closed, so the next file to be opened would get this descriptor
            os.set_inheritable(os.open(os.devnull, flags), True)
    sys.stderr = sys.stderr or io.TextIOWrapper(io.FileIO(2, "w", closefd=False))
    is_line_buffered = os.isatty(1) or getattr(sys.stdout, "write_through", False)
    buffer = io.BufferedWriter(_RawStdout(1, "w", closefd=False))
    sys.stdout = io.TextIOWrapper(
        buffer, "utf-8", "backslashreplace", line_buffering=is_line_buffered
    )


class _RawStdout(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # so that the flush at exit succeeds
            if isinstance(error, BrokenPipeError):
                raise
            cause = "it is closed" if error.errno == errno.EBADF else error.strerror
            raise WriteError(f"Cannot write to stdout: {cause}.", code="write-failed") from None
