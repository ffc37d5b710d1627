"""The errors that users see. Each message names the cause and, if possible, the remedy."""

import difflib
from collections.abc import Iterable

MAX_LISTED_CHOICES = 25


class HarnessError(Exception):
    """Base class of the errors that the command line reports without a traceback.

    `code` is a stable kebab-case identifier of the cause. Unlike `message`, it never changes.
    """

    exit_code = 1

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class InputError(HarnessError):
    """Invalid input, detected before any job runs."""

    exit_code = 2


class StoreError(HarnessError):
    """The MLflow store failed while a sweep was writing to it."""


class WriteError(HarnessError, OSError):
    """A file could not be written, and is unchanged."""


def suggest_choice(value: object, choices: Iterable[object]) -> str:
    """Return a sentence that suggests the one of `choices` closest to `value`, or lists them.

    >>> suggest_choice("Chrun", ["Churn", "tenure"])
    "Did you mean 'Churn'?"
    """
    names = [str(choice) for choice in choices]
    names_by_folded_case = {name.casefold(): name for name in names}
    matches = difflib.get_close_matches(str(value).casefold(), names_by_folded_case, n=1)
    if matches:
        return f"Did you mean '{names_by_folded_case[matches[0]]}'?"
    if not names:
        return "There is nothing to choose from."
    ending = ", ..." if len(names) > MAX_LISTED_CHOICES else "."
    return f"Choose from: {', '.join(names[:MAX_LISTED_CHOICES])}{ending}"
