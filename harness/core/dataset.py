"""A dataset, its splits, and the findings about it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from harness.core.schema import stored_as, stored_record

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

# The `dataset` keys that default to `auto`, so that null differs from an absent key.
INFERRED_KEYS = ("groups", "time")
OUTER_FOLD_KEY = "split.outer_fold"  # split=nested sweeps it over each fold index and "all"
MAX_ONE_HOT_CATEGORIES = 64  # a column with more categories gets a target and count encoding
SAMPLE_PART = -1  # the part index of `Splits.sample`


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    CLUSTERING = "clustering"
    DECOMPOSITION = "decomposition"  # only of a job, never of a dataset
    APP = "app"  # the user's Hydra app

    @property
    def is_supervised(self) -> bool:
        return self in (Task.CLASSIFICATION, Task.REGRESSION)


class Role(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    DATE = "date"
    ANGLE = "angle"
    TEXT = "text"
    TARGET = "target"
    GROUPS = "groups"
    TIME = "time"
    WEIGHT = "weight"
    ID = "id"
    DROPPED = "dropped"

    @property
    def is_feature(self) -> bool:
        return self in (Role.NUMBER, Role.CATEGORY, Role.DATE, Role.ANGLE, Role.TEXT)

    @property
    def identifies_row(self) -> bool:
        """Whether such a column identifies a row, and so is copied to its prediction."""
        return self in (Role.ID, Role.GROUPS, Role.TIME)


class RanksOn(StrEnum):
    """The rows whose scores rank the jobs. The first three values are also metric prefixes."""

    VAL = "val"
    TEST = "test"
    TRAIN = "train"  # split=none
    ALL = "all"  # clustering and PCA

    @property
    def is_held_out(self) -> bool:
        return self in (RanksOn.VAL, RanksOn.TEST)


@stored_record
class Advice:
    """The next step for a finding: text, optionally followed by overrides or a command."""

    text: str = stored_as("text", default="")
    settings: tuple[str, ...] = stored_as("settings", default=())  # overrides to add to the sweep
    command: tuple[str, ...] = stored_as("command", default=())  # the arguments of `harness`

    @property
    def shell_text(self) -> str:
        """The overrides or the command, quoted for a shell. Empty if there is only text."""
        return shlex.join(("harness", *self.command) if self.command else self.settings)


@stored_record
class Finding:
    """A diagnostic that accompanies the verdict.

    A finding with `undo` reports an automatic step, which harness has already applied.
    """

    code: str = stored_as("code")
    dataset: str = stored_as("dataset")
    message: str = stored_as("message")
    value: Any = stored_as("value", default=None)  # JSON-serializable
    advice: Advice = stored_as("advice", default=Advice())
    undo: tuple[str, ...] = stored_as("undo", default=())  # the overrides that disable the step

    @property
    def next_step(self) -> str:
        """The advice, or how to undo the step, as one line."""
        advice = Advice("To undo:", self.undo) if self.undo else self.advice
        return f"{advice.text} {advice.shell_text}".strip()

    @property
    def full_text(self) -> str:
        return f"{self.message} {self.next_step}".rstrip()


@dataclass(frozen=True)
class Column:
    name: str
    role: Role
    reason: str = ""  # for its role, unless that is obvious
    # JSON-serializable options that convert its raw values, such as a date format.
    parse_options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table that is ready to fit: typed, with its rows selected and a role for each column."""

    name: str
    task: Task
    columns: tuple[Column, ...]  # all columns of the source, in its order
    features: pd.DataFrame  # on a RangeIndex
    non_features: pd.DataFrame  # the remaining columns except the target, on the same index
    source_rows: np.ndarray  # the index of each row among the data rows of the source
    digest: str  # of the features, their roles, the target, groups, time and weights
    target: str | None = None
    y: np.ndarray | None = None  # floats, or indices into `classes`
    classes: tuple[Any, ...] = ()  # the original labels as Python values, sorted
    positive_index: int | None = None  # into `classes`, if there are two
    groups: np.ndarray | None = None  # integer codes
    time: np.ndarray | None = None  # sortable numbers
    weight: np.ndarray | None = None
    source: str = ""  # a description of its origin; never an absolute path
    notes: tuple[str, ...] = ()  # messages for the user from loading it
    findings: tuple[Finding, ...] = ()
    exact_digest: str = ""  # bit-exact; it differs from `digest` for generated data
    digest_before_audit: str = ""  # set if the audit changed the role of a column
    test_row_count: int = 0  # the number of trailing rows that are an external test set
    reference_labels: np.ndarray | None = None  # to score a clustering against; -1 if unknown
    # The source dtype of each column that the config leaves as input, even if it is no feature.
    input_dtypes: Mapping[str, Any] = field(default_factory=dict)
    is_array: bool = False  # whether the caller passed the rows as an array
    time_columns: tuple[str, ...] = ()  # the sources of `time`; they may also be features

    @property
    def id_columns(self) -> tuple[str, ...]:
        """The names of the columns that identify the row of a prediction."""
        return tuple(
            column.name
            for column in self.columns
            if column.role.identifies_row or column.name in self.time_columns
        )

    def get_weights(self, rows: np.ndarray) -> np.ndarray:
        """Return the sample weights of `rows`, which are ones if the dataset has none."""
        import numpy as np  # deferred: `--help` imports this module

        return np.ones(len(rows)) if self.weight is None else self.weight[rows]


@stored_record
class SplitInfo:
    """The properties of a split that are needed to interpret its scores."""

    ranks_on: RanksOn = stored_as("ranks_on")
    digest: str = stored_as("digest")  # of each part's rows, before `split.train_size` applies
    train_row_count: int = stored_as("train_rows")  # of the final fit
    test_row_count: int = stored_as("test_rows", default=0)
    fold_count: int = stored_as("folds", default=0)
    # These two are means over the folds.
    fold_train_row_count: float = stored_as("fold_train_rows", default=0.0)
    fold_val_row_count: float = stored_as("fold_val_rows", default=0.0)
    # Whether a paired test over the folds is valid.
    is_exchangeable: bool = stored_as("exchangeable", default=False)


# An app's metrics have no prefix, and its seeds act as folds without overlap.
APP_SPLIT_INFO = SplitInfo(RanksOn.ALL, "", 0, fold_train_row_count=1, is_exchangeable=True)


@dataclass(frozen=True, eq=False)
class Split:
    """The row indices of one fit: a fold, or the final fit, which holds out the test set."""

    train: np.ndarray
    held_out: np.ndarray
    is_final: bool = False


@dataclass(frozen=True, eq=False)
class Splits:
    folds: tuple[Split, ...]
    final: Split
    info: SplitInfo
    findings: tuple[Finding, ...] = ()
    sample: Split | None = None  # the first fold with subsampled training rows, to start a race

    @property
    def parts(self) -> tuple[Split, ...]:
        """The splits by part index: the folds, then the final fit."""
        return (*self.folds, self.final)


@stored_record
class DataSource:
    """The identity of a run's table, which distinguishes another table from an edited one."""

    # A path relative to the working directory, or the short digest of an unnamed DataFrame.
    name: str = stored_as("name")
    is_file: bool = stored_as("is_file", default=True)
    digest: str = stored_as("digest", default="")  # of the file's bytes
    # The file's size and modification time. While they are unchanged, it is not hashed again.
    stamp: str = stored_as("stamp", default="", compare=False)
