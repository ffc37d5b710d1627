"""The console for all messages and results."""

import logging
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import rich.console
from rich.segment import Segment

from harness.reporting import MAX_LINE_WIDTH, sanitize_text
from harness.utils.console_logging import redirect_messages


class Console(rich.console.Console):
    """A console that ignores markup, emoji codes and escape sequences in the text it prints."""

    def __init__(self, **options: Any) -> None:
        super().__init__(highlight=False, markup=False, emoji=False, **options)

    def render(self, *args: Any, **kwargs: Any) -> Iterable[Segment]:
        for segment in super().render(*args, **kwargs):
            if not segment.control:
                segment = segment._replace(text=sanitize_text(segment.text))
            yield segment


def create_console(quiet: bool) -> Console:
    """Create the console for progress and messages, which prints nothing if `quiet`."""
    console = Console(stderr=True, quiet=quiet, force_jupyter=False)
    if not console.is_terminal:
        console.width = MAX_LINE_WIDTH
    return console


def print_messages(quiet: bool) -> AbstractContextManager[None]:
    """Print logged messages within this context; with `quiet`, only the warnings."""
    write = partial(create_console(quiet=False).print, soft_wrap=True)
    return redirect_messages(write, logging.WARNING if quiet else logging.INFO)
