"""The dimensions of a table that determine the cost of a fit, and the limits of `auto` on them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from harness.core.dataset import MAX_ONE_HOT_CATEGORIES, Dataset, Role
from harness.core.errors import InputError

MAX_COLUMNS_PER_FEATURE = 100  # rarer categories are pooled, or the block is sparse
TARGET_ENCODING_COLUMNS = 8  # an estimate: about 2 for a code, and 30 for a job title


class TableSize(NamedTuple):
    """The fields are the factors that a limit in `auto.yaml` may name."""

    rows: int
    columns: int  # estimated, after encoding
    classes: int  # 1 for regression and binary classification, which need one output
    budget: float = 0  # seconds

    @classmethod
    def from_dataset(cls, dataset: Dataset, is_one_hot: bool = True) -> TableSize:
        """Measure `dataset`. Unless `is_one_hot`, large categories are target-encoded."""
        text_names = {column.name for column in dataset.columns if column.role is Role.TEXT}
        column_count = 0
        for name, dtype in dataset.features.dtypes.items():
            width = len(getattr(dtype, "categories", [name]))
            if width > MAX_ONE_HOT_CATEGORIES and not is_one_hot and name not in text_names:
                width = TARGET_ENCODING_COLUMNS
            column_count += min(width, MAX_COLUMNS_PER_FEATURE)
        class_count = len(dataset.classes)
        return cls(len(dataset.features), column_count, class_count if class_count > 2 else 1)

    def find_exceeded_limit(self, limits: Mapping[str, Any]) -> str | None:
        """Describe the first exceeded item of `limits`, whose keys are like "rows x classes"."""
        for product, limit in limits.items():
            factors = product.split(" x ")
            if not (set(factors) <= set(self._fields) and isinstance(limit, int | float)):
                raise InputError(
                    f"'{product}: {limit}' in auto's _limits_ must give a number for a product "
                    "of rows, columns, classes and budget, as in 'rows x classes: 1000'.",
                    code="invalid-size-limit",
                )
            if math.prod(getattr(self, factor) for factor in factors) > limit:
                return f"{limit:,.0f} {product}"
        return None
