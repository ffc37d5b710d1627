"""The `dataset` options, column name matching, and formatting of `dataset` overrides."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from enum import Enum
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, field_validator

from harness.core.dataset import INFERRED_KEYS, Task
from harness.core.errors import InputError, suggest_choice
from harness.core.options import Options, parse_options
from harness.estimators.preprocessing.value_parsing import (
    normalize_column_name,
    normalize_label,
    normalize_width,
)

BOOLEAN_WORDS = {True: ("true", "yes", "on"), False: ("false", "no", "off")}
SYMBOLS = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
CHOICES = {
    "task": (Task.CLASSIFICATION, Task.REGRESSION, Task.CLUSTERING),
    "decimal": ("point", "comma"),
    "date_order": ("dmy", "mdy", "ymd"),
    "stray_values": ("refuse", "missing"),
}


class Inference(Enum):
    """The values of `dataset.groups` and `dataset.time` other than a column or null."""

    AUTO = "auto"  # detect the structure and split accordingly
    WARN = "warn"  # only report it


def _validate_scalar(value: Any) -> Any:
    if isinstance(value, Mapping | list | tuple):
        raise ValueError("expected a scalar")
    return value


def _to_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (_validate_scalar(value),)


def _to_string(value: Any) -> str:
    return str(_validate_scalar(value))


def _to_symbol(value: Any) -> str:
    return SYMBOLS.get(str(value), str(value))


def _to_inference(value: Any) -> Any:
    return next((mode for mode in Inference if mode.value == value), _validate_scalar(value))


def _to_slice(bounds: Any) -> slice:
    if isinstance(bounds, str) and (match := re.fullmatch(r"(-?\d+)?:(-?\d+)?", bounds.strip())):
        bounds = [bound and int(bound) for bound in match.groups()]
    match bounds:
        case [start, stop] if {type(start), type(stop)} <= {int, type(None)}:
            return slice(start, stop)
    raise ValueError("expected two integers")


Scalar = Annotated[Any, PlainValidator(_validate_scalar), Field(description="one value")]
Scalars = Annotated[tuple[Any, ...], PlainValidator(_to_tuple), Field(description="a list")]
String = Annotated[str, PlainValidator(_to_string), Field(description="one value")]
InferredColumn = Annotated[Any, PlainValidator(_to_inference), Field(description="one value")]


class DatasetOptions(Options):
    """The keys that every source accepts. Column names and labels keep their YAML types."""

    name: String = "data"
    target: Scalar = None
    task: str | None = None
    test: Scalar = None  # a file of test rows, or True if the caller passes a DataFrame
    features: Scalars = ()
    drop: Scalars = ()
    keep: Scalars = ()
    rows: Annotated[slice | None, PlainValidator(_to_slice)] = Field(
        default=None, description="[start,stop], such as [0,100]"
    )
    deduplicate: bool = Field(default=False, description="true or false")
    classes: Scalars = ()
    positive: Scalar = None
    categorical: Scalars = ()
    angles: Scalars = ()
    text: Scalars = ()
    groups: InferredColumn = Inference.AUTO
    time: InferredColumn = Inference.AUTO
    weight: Scalar = None
    na_values: Scalars = ()
    # None is like True, except that an ambiguous target value is an error.
    missing_codes: bool | None = Field(default=None, description="true or false")
    stray_values: str = "refuse"
    encoding: String | None = Field(default=None, description="one value")
    sheet: Scalar = None
    separator: Annotated[str | None, BeforeValidator(_to_symbol)] = Field(
        default=None, min_length=1, max_length=1, description="one character, comma, tab or space"
    )
    decimal: str | None = None
    header: bool | Annotated[int, Field(ge=0)] | None = Field(
        default=None, description="true, false or a line number"
    )
    date_order: str | None = None
    serial_dates: Scalars | None = Field(default=None, description="a list")  # None: inferred

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Validate the keys of this class in `config`, and ignore those of the source."""
        values = {
            key: value
            for key, value in config.items()
            if key in INFERRED_KEYS or (key in OPTION_KEYS and value is not None)
        }
        return parse_options(cls, values, "dataset.")

    @field_validator(*CHOICES, mode="plain")
    @classmethod
    def _validate_choice(cls, value: Any, info: ValidationInfo) -> str:
        choices = CHOICES[str(info.field_name)]
        if _to_symbol(value) not in map(_to_symbol, choices):
            raise InputError(
                f"dataset.{info.field_name} cannot be '{value}'. {suggest_choice(value, choices)}",
                code="invalid-value",
            )
        return _to_symbol(value)

    @property
    def parse_options(self) -> dict[str, Any]:
        """The parse options that apply to every column."""
        options = {"na_values": list(self.na_values), "strays": self.stray_values == "missing"}
        return {key: value for key, value in options.items() if value}

    @property
    def has_class_options(self) -> bool:
        return bool(self.classes) or self.positive is not None

    @property
    def label_columns(self) -> tuple[Any, ...]:
        """The columns that are declared to hold labels, even if those look like numbers."""
        if self.task == Task.CLASSIFICATION or self.has_class_options:
            return (*self.categorical, self.target)
        return self.categorical


OPTION_KEYS = tuple(DatasetOptions.model_fields)


def check_keys(group: str, keys: Iterable[str], valid_keys: Collection[str]) -> None:
    """Raise an `InputError` if any of `keys` of the config `group` is not in `valid_keys`."""
    for key in keys:
        if key not in valid_keys:
            hint = suggest_choice(key, valid_keys)
            raise InputError(f"Unknown key {group}.{key}. {hint}", code="unknown-key")


def normalize_name(name: str) -> str:
    """Normalize `name`, so that "Signup Date", "signup_date" and "signupDate" are equal."""
    return re.sub("[ _]", "", normalize_width(name).casefold())


def match_name(query: Any, names: Collection[str]) -> str | None:
    """Return the one of `names` that `query` denotes, allowing for case, spacing and YAML types."""
    if isinstance(query, bool):
        matches = [name for name in names if name.lower() in BOOLEAN_WORDS[query]]
        matches += [name for name in names if name == str(int(query))]
        return next(iter(matches), None)
    for candidate in (str(query), normalize_column_name(query), normalize_label(query)):
        if candidate and candidate in names:
            return candidate
    key = normalize_name(normalize_column_name(query))
    matches = [name for name in names if normalize_name(name) == key]
    return matches[0] if len(matches) == 1 else None


def format_shell_override(key: str, value: Any) -> str:
    """Format the override of the dataset's `key` to `value`, quoted for a shell.

    >>> print(format_shell_override("drop", ["a", "CO(GT)"]))
    'dataset.drop=[a,"CO(GT)"]'
    """
    return shlex.quote(format_override(key, value))


def format_override(key: str, value: Any) -> str:
    """Format the override of the dataset's `key` to `value` in Hydra's grammar."""
    return f"dataset.{key}={_format_value(value)}"


def _format_value(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_format_value, value))}]"
    if not isinstance(value, str):
        return normalize_label(value)
    is_identifier = value.isascii() and value.isidentifier()
    if is_identifier and value.lower() not in ("true", "false", "null", "inf", "nan"):
        return value
    # Double the backslashes before a quote, an interpolation or the end. Escape the first two.
    escaped = re.sub(r'(\\*)("|\$\{)', r"\1\1\\\2", value)
    return '"' + re.sub(r"(\\+)$", r"\1\1", escaped) + '"'


def format_names(names: Iterable[Any], max_count: int = 6) -> str:
    """Quote and join the first `max_count` of `names`, and count the others."""
    quoted = [f"'{name}'" for name in names]
    if len(quoted) > max_count:
        return f"{', '.join(quoted[:max_count])} and {len(quoted) - max_count:,} more"
    return ", ".join(quoted)
