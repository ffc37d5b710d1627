"""The `split` options."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeInt, field_validator

from harness.core.errors import InputError, suggest_choice
from harness.core.options import Options, parse_options
from harness.data.options import check_keys
from harness.utils.imports import import_object, inspect_parameters

METHODS = ("cv", "nested", "holdout", "ordered", "none")
MAX_FOLDS = 10_000


class SplitConstraints(NamedTuple):
    """What the user's split determines, so that `dataset.groups` or `.time` = auto only warns."""

    groups: bool = False
    time: bool = False
    is_forward: bool = False  # it already tests on later rows, or on none


def _declare_integer(default: int, low: int, high: int) -> Any:
    return Field(default, ge=low, le=high, description=f"an integer from {low} to {high:,}")


class SplitOptions(Options):
    method: str = "cv"
    folds: int = _declare_integer(5, 2, MAX_FOLDS)
    outer_folds: int = _declare_integer(5, 2, MAX_FOLDS)
    outer_fold: NonNegativeInt | Literal["all"] = Field(
        "all", description="a fold's number, or all"
    )
    repeats: int = _declare_integer(1, 1, 1_000)
    test_size: NonNegativeInt | Annotated[float, Field(ge=0, lt=1)] = Field(
        0.2, description="a fraction below 1, or a number of rows"
    )
    stratify: bool = Field(True, description="true or false")
    seed: int = _declare_integer(0, 0, 2**32 - 1)
    train_size: float = Field(1.0, gt=0, le=1, description="a fraction above 0 and up to 1")
    train_rows: list[int] | None = Field(None, description="a list of different row positions")
    splitter: Any = Field(None, alias="_target_")  # the user's, which replaces the default folds

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Validate `config`, and instantiate its splitter if it has one."""
        values = {key: value for key, value in config.items() if value is not None}
        name = values.pop("name", None)
        method = values.pop("method", name if name in METHODS else "cv")
        if method not in METHODS:
            raise InputError(
                f"split.method cannot be '{method}'. {suggest_choice(method, METHODS)}",
                code="invalid-value",
            )
        if "_target_" in values:
            values["_target_"] = _pop_splitter(values)
            method = "nested" if method == "nested" else "cv"
        options = parse_options(cls, {**values, "method": method}, "split.")
        if conflict := options._find_conflict():
            raise InputError(conflict, code="conflicting-options")
        return options

    @field_validator("train_rows")
    @classmethod
    def _validate_train_rows(cls, rows: list[int]) -> list[int]:
        if not rows or len(set(rows)) < len(rows):
            raise ValueError("expected distinct rows")
        return rows

    @property
    def has_folds(self) -> bool:
        return self.method in ("cv", "nested")

    def _find_conflict(self) -> str | None:
        keys = self.model_fields_set
        if self.method in ("holdout", "ordered") and not (self.test_size or self.train_rows):
            return f"split={self.method} needs a split.test_size above 0; or use split=none."
        if self.method == "nested" and (
            self.train_rows or ("test_size" in keys and self.test_size)
        ):
            return (
                "split=nested tests on each outer fold in turn, so it takes split.outer_folds in "
                "place of split.test_size and split.train_rows."
            )
        if self.method != "nested" and (unused := keys & {"outer_folds", "outer_fold"}):
            return f"split.{min(unused)} needs split=nested."
        if not self.has_folds and (unused := keys & {"folds", "repeats"}):
            return f"split={self.method} has no folds, so split.{min(unused)} needs split=cv."
        if self.folds * self.repeats > MAX_FOLDS:
            return f"split.folds times split.repeats may be at most {MAX_FOLDS:,}."
        return None


def get_split_constraints(config: Mapping[str, Any]) -> SplitConstraints:
    is_ordered = (config.get("method") or config.get("name")) in ("ordered", "none")
    splitter = str(config.get("_target_") or "").rpartition(".")[2]
    has_fixed_rows = bool(splitter or config.get("train_rows")) or is_ordered
    return SplitConstraints(
        groups=has_fixed_rows and "Group" not in splitter,
        time=has_fixed_rows,
        is_forward=splitter == "TimeSeriesSplit" or (not splitter and is_ordered),
    )


def _pop_splitter(values: dict[str, Any]) -> Any:
    """Instantiate the splitter in `values`, and remove its `_target_` and its arguments."""
    import_path = values.pop("_target_")
    factory = import_object(import_path)
    parameters, accepts_any_keyword = inspect_parameters(factory)
    option_keys = [key for key in SplitOptions.model_fields if key not in ("method", "splitter")]
    if not accepts_any_keyword:
        check_keys("split", values, (*parameters, *option_keys))
    arguments = {
        key: values.pop(key) for key in list(values) if key in parameters or key not in option_keys
    }
    for key, parameter in (("folds", "n_splits"), ("repeats", "n_repeats")):
        if key in values and parameter in parameters:
            arguments.setdefault(parameter, values[key])
    try:
        splitter = factory(**arguments)
        # scikit-learn rejects a seed if nothing is shuffled.
        if "random_state" in parameters and getattr(splitter, "shuffle", True):
            splitter = factory(**{"random_state": values.get("seed", 0), **arguments})
    except Exception as error:  # the factory may be user code
        raise InputError(
            f"split._target_: cannot build {import_path}: {error}", code="invalid-splitter"
        ) from error
    if not callable(getattr(splitter, "split", None)):
        raise InputError(
            f"split._target_: {import_path} is not a splitter; it has no split method.",
            code="invalid-splitter",
        )
    return splitter
