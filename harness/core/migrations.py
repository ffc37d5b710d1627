"""The version of each stored format, and the upgrades from its earlier versions.

Everything that a release stored must open in all later releases. Increment a version only if a
reader of the previous version would misinterpret the new content.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.core.errors import InputError

type Document = dict[str, Any]


class NewerFormatError(InputError):
    """Stored content has a format version that this release cannot read."""


@dataclass(frozen=True)
class Format:
    """A stored format. Each of `upgrades` edits an older document in place, and is idempotent."""

    version: int
    upgrades: tuple[Callable[[Document], None], ...] = ()

    def check_version(self, stored_version: int, subject: str) -> None:
        """Raise `NewerFormatError`, which names `subject`, if `stored_version` is unsupported."""
        if stored_version > self.version:
            raise NewerFormatError(
                f"{subject} has format {stored_version}, from a newer harness; this one reads "
                f"formats up to {self.version}. Upgrade harness.",
                code="newer-format",
            )

    def upgrade_document(self, document: Document, subject: str) -> Document:
        """Upgrade `document` to the current version. `subject` names it in an error."""
        self.check_version(document["format"], subject)
        for upgrade in self.upgrades:
            upgrade(document)
        return document


def _convert_next_steps_to_advice(run: Document) -> None:
    """Version 0.1 stored the advice of each finding in `run` as the text `next_step`."""
    for finding in run.get("findings", ()):
        finding.setdefault("advice", {"text": finding.get("next_step", "")})


RUN_FORMAT = Format(2, upgrades=(_convert_next_steps_to_advice,))
MODEL_FORMAT = Format(2)  # `models.migration` converts the pickles of format 1
BASELINE_FORMAT = Format(1)
PREDICTIONS_FORMAT = Format(1)  # held-out predictions and their targets
TRAINING_SUMMARY_FORMAT = Format(1)
MODEL_CARD_FORMAT = Format(1)
EXPLANATION_FORMAT = Format(1)
EVALUATION_FORMAT = Format(1)
