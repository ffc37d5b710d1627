"""The summary of a dataset that a baseline stores, and the differences between two summaries."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from harness.core.dataset import Dataset
from harness.core.schema import stored_as, stored_record
from harness.utils.formatting import format_list, format_number

# The smallest reported change: of a fraction, or of a target statistic in standard deviations.
MIN_CHANGE = 0.01
MAX_CLASSES = 50
MAX_LISTED_NAMES = 5


@stored_record
class DataSummary:
    row_count: int = stored_as("rows")
    columns: Mapping[str, str] = stored_as("columns")  # the role of each feature
    missing_fractions: Mapping[str, float] = stored_as("missing")  # only those above 0
    class_fractions: Mapping[str, float] = stored_as("balance")
    # The mean and standard deviation of a numeric target.
    target_statistics: Mapping[str, float] = stored_as("target")
    # The edges between the segments of each column in `check.by`.
    bin_edges: Mapping[str, list[float]] = stored_as("cuts")

    @classmethod
    def from_dataset(cls, dataset: Dataset, bin_edges: Mapping[str, list[float]]) -> DataSummary:
        y = dataset.y
        class_fractions = {}
        target_statistics = {}
        if y is not None and dataset.classes:
            fractions = np.bincount(y, minlength=len(dataset.classes)) / len(y)
            indices = np.argsort(-fractions, kind="stable")[:MAX_CLASSES]
            class_fractions = {dataset.classes[index]: fractions[index] for index in indices}
        elif y is not None:
            target_statistics = {"mean": y.mean(), "standard deviation": y.std()}
        missing_fractions = dataset.features.isna().mean()
        return cls(
            row_count=len(dataset.features),
            columns={c.name: c.role.value for c in dataset.columns if c.role.is_feature},
            missing_fractions=_round_values(missing_fractions[missing_fractions > 0].items()),
            class_fractions=_round_values(class_fractions.items()),
            target_statistics=_round_values(target_statistics.items()),
            bin_edges=bin_edges,
        )


def describe_data_changes(old: DataSummary | None, new: DataSummary) -> list[str]:
    """Describe how `new` differs from `old`, given that the digests of their datasets differ."""
    if old is None:
        return [f"it has {new.row_count:,} rows; a baseline of version 0.1 has no data summary"]
    return list(_describe_differences(old, new)) or [
        "its values changed; its size, missing rates and target distribution did not"
    ]


def _describe_differences(old: DataSummary, new: DataSummary) -> Iterator[str]:
    if old.row_count != new.row_count:
        yield f"the rows went from {old.row_count:,} to {new.row_count:,}"
    for label, summary, other in (("new columns", new, old), ("removed columns", old, new)):
        if names := [name for name in summary.columns if name not in other.columns]:
            yield f"{label}: {format_list(names, MAX_LISTED_NAMES)}"
    common_columns = [name for name in new.columns if name in old.columns]
    for name in common_columns:
        if old.columns[name] != new.columns[name]:
            yield f"'{name}' went from a {old.columns[name]} to a {new.columns[name]}"
    yield from _describe_fraction_changes(
        "the missing rate of", old.missing_fractions, new.missing_fractions, common_columns
    )
    classes = sorted({*old.class_fractions, *new.class_fractions})
    yield from _describe_fraction_changes(
        "the proportion of class", old.class_fractions, new.class_fractions, classes
    )
    for name in sorted(old.target_statistics.keys() & new.target_statistics.keys()):
        old_value = old.target_statistics[name]
        new_value = new.target_statistics[name]
        if abs(new_value - old_value) > MIN_CHANGE * new.target_statistics["standard deviation"]:
            yield (
                f"the target's {name} went from {format_number(old_value)} "
                f"to {format_number(new_value)}"
            )


def _describe_fraction_changes(
    subject: str, old: Mapping[str, float], new: Mapping[str, float], names: list[str]
) -> list[str]:
    """Describe the largest changes from `old` to `new` among `names`, each after `subject`."""
    changes = {name: abs(new.get(name, 0) - old.get(name, 0)) for name in names}
    return [
        f"{subject} '{name}' went from {old.get(name, 0):.1%} to {new.get(name, 0):.1%}"
        for name in sorted(names, key=lambda name: -changes[name])[:MAX_LISTED_NAMES]
        if changes[name] >= MIN_CHANGE
    ]


def _round_values(items: Iterable[tuple[object, float]]) -> dict[str, float]:
    return {str(key): float(f"{value:.4g}") for key, value in items}
