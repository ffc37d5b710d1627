"""Handles the arguments that several verbs share. It imports no heavy library."""

from collections.abc import Callable, Sequence
from functools import wraps

from harness.reporting.console import print_messages

Overrides = str | Sequence[str]


def handle_quiet[**P, T](verb: Callable[P, T]) -> Callable[P, T]:
    """Run `verb` within `print_messages`, according to its keyword argument `quiet`."""

    @wraps(verb)
    def call_verb(*args: P.args, **kwargs: P.kwargs) -> T:
        with print_messages(bool(kwargs.get("quiet"))):
            return verb(*args, **kwargs)

    return call_verb


def convert_to_names(names: str | Sequence[str]) -> Sequence[str]:
    """Return `names` as a sequence. A string is one name."""
    return [names] if isinstance(names, str) else names
