"""The stored explanation of a sweep's selected model. A report needs neither the data nor a fit."""

import json
from collections.abc import Mapping, Sequence

from harness.core.migrations import EXPLANATION_FORMAT, NewerFormatError
from harness.core.schema import dump_record, load_record, stored_as, stored_record
from harness.utils.formatting import format_list

EXPLANATION_FILE = "explanation.json"
MAX_EFFECTS = 8  # that are tested for association with the target, and get a partial dependence
MAX_TOP_FEATURES = 3
MAX_LISTED_CORRELATED_FEATURES = 3
MIN_RELATIVE_IMPORTANCE = 0.04
SIGNIFICANT_Z_SCORE = 2


@stored_record
class ColumnDescription:
    name: str = stored_as("name")
    role: str = stored_as("role")
    missing_fraction: float = stored_as("missing")
    summary: str = stored_as("summary")  # its range or number of values, or why it is not used


@stored_record
class FeatureEffect:
    """The permutation importance and partial dependence of one original feature.

    Attributes:
        importance: The increase in mean squared error, or the mean squared change in the
            predictions, when `column` is permuted.
        standard_error: The standard error of `importance`.
        influence: Its fraction of the squared change in the predictions over all features.
        direction: A description of the partial dependence.
        labels: The grid of the partial dependence, formatted.
        positions: The grid as numbers, or None for categories. Unix timestamps if `is_date`.
        outputs: The mean of each model output at each grid value.
        correlated_features: The features that were permuted and varied together with `column`.
        is_unrelated: Whether the data shows no association with the target, so that the model
            has fitted noise.
    """

    column: str = stored_as("column")
    importance: float = stored_as("importance")
    standard_error: float = stored_as("error")
    influence: float = stored_as("influence")
    direction: str = stored_as("direction", default="")
    labels: Sequence[str] = stored_as("labels", default=())
    positions: Sequence[float] | None = stored_as("positions", default=None)
    is_date: bool = stored_as("is_date", default=False)
    outputs: Mapping[str, Sequence[float]] = stored_as("outputs", default_factory=dict)
    correlated_features: Sequence[str] = stored_as("alike", default=())
    is_unrelated: bool = stored_as("is_unrelated", default=False)

    @property
    def name(self) -> str:
        if not self.correlated_features:
            return self.column
        noun = "feature" if len(self.correlated_features) == 1 else "features"
        others = format_list(self.correlated_features, MAX_LISTED_CORRELATED_FEATURES)
        return f"{self.column} and its correlated {noun} {others}"

    @property
    def is_significant(self) -> bool:
        return self.importance > SIGNIFICANT_Z_SCORE * self.standard_error and not self.is_unrelated


@stored_record
class WeakSegment:
    name: str = stored_as("name")
    row_count: int = stored_as("rows")
    score: float = stored_as("score")
    low: float = stored_as("low")
    high: float = stored_as("high")


@stored_record
class Explanation:
    """The description of a model and its data.

    Attributes:
        notes: What the loader changed or inferred while it read the data.
        effects: The feature effects, in descending order of importance.
        rows_description: The rows that were permuted, such as "1,000 test rows".
        is_error_based: Whether importance is an increase in error, or else a change in predictions.
        output_description: The quantity in `FeatureEffect.outputs`.
        class_sizes: The number of rows in each class or cluster.
        segment_metric: The metric of `segments`, or "" if there was no search for them.
        overall_score: The score of `segment_metric` on all rows of that search.
    """

    columns: Sequence[ColumnDescription] = stored_as("columns", default=())
    notes: Sequence[str] = stored_as("notes", default=())
    effects: Sequence[FeatureEffect] = stored_as("effects", default=())
    rows_description: str = stored_as("rows", default="")
    is_error_based: bool = stored_as("is_by_error", default=True)
    output_description: str = stored_as("output", default="")
    class_sizes: Mapping[str, int] = stored_as("sizes", default_factory=dict)
    segment_metric: str = stored_as("segment_metric", default="")
    overall_score: float = stored_as("overall", default=0.0)
    segments: Sequence[WeakSegment] = stored_as("segments", default=())

    def get_relative_importance(self, effect: FeatureEffect) -> float:
        total = sum(max(other.importance, 0) for other in self.effects)
        return max(effect.importance, 0) / (total or 1)

    @property
    def top_features(self) -> dict[str, str]:
        """The direction of each of the most important significant `effects`, by name.

        Their `influence` must be large too: with many features and few rows, permuting a feature
        that hardly affects the predictions can increase the error by chance.
        """
        effects = [
            effect
            for effect in self.effects[:MAX_EFFECTS]
            if effect.is_significant
            and min(self.get_relative_importance(effect), effect.influence)
            >= MIN_RELATIVE_IMPORTANCE
        ]
        return {effect.name: effect.direction for effect in effects[:MAX_TOP_FEATURES]}

    def to_json(self) -> bytes:
        return json.dumps(dump_record(self, EXPLANATION_FORMAT), ensure_ascii=False).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Explanation | None:
        """Parse `content`. Return None if it is damaged or too new, since it is optional."""
        try:
            document = EXPLANATION_FORMAT.upgrade_document(json.loads(content), "The explanation")
            return load_record(cls, document)
        except ValueError, TypeError, LookupError, NewerFormatError:
            return None
