"""The metadata of an exported model: its target, its metric and its reference scores."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from scipy.special import stdtrit

from harness.analysis.ranking_metric import list_available_metrics
from harness.analysis.statistics import compute_corrected_error
from harness.core.errors import InputError
from harness.core.migrations import MODEL_CARD_FORMAT
from harness.core.run import Run
from harness.core.schema import dump_record, load_record, stored_as, stored_record

DATASET_KEYS = ("sheet", "separator", "header", "encoding", "na_values", "classes", "weight")
UPPER_QUANTILE = 0.975  # of a two-sided 95% interval


@stored_record
class ModelCard:
    job: str = stored_as("job")
    task: str = stored_as("task")
    experiment: str | None = stored_as("experiment", default=None)
    target: str | None = stored_as("target", default=None)
    positive: Any = stored_as("positive", default=None)
    metric: str | None = stored_as("metric", default=None)
    # The config of a metric that is not built in.
    custom_metric: Any = stored_as("own_metric", default=None)
    # The dataset options that apply to new rows.
    dataset: Mapping[str, Any] = stored_as("dataset", default_factory=dict)
    # By metric: the held-out score, then the bounds of its 95% interval if it has one.
    reference_scores: Mapping[str, Sequence[float]] = stored_as("promised", default_factory=dict)
    reference_split: str = stored_as("promised_on", default="")  # "test" or "val"
    reference_row_count: int = stored_as("reference_rows", default=0)
    # The caveats of the model's score. None if version 0.2 wrote the card.
    cautions: Sequence[str] | None = stored_as("cautions", default=None)
    holds_training_rows: bool = stored_as("holds_training_rows", default=False)

    @classmethod
    def from_run(cls, run: Run, config: Mapping[str, Any], experiment: str) -> ModelCard:
        split_info = run.split_info
        split = "test" if split_info.test_row_count else "val"
        names = sorted(list_available_metrics([run])) if split_info.ranks_on.is_held_out else []
        return cls(
            job=run.name,
            task=run.task.value,
            experiment=experiment,
            target=run.target,
            positive=run.metadata.positive_class,
            metric=run.metric,
            custom_metric=config.get("metric") if isinstance(config.get("metric"), dict) else None,
            dataset={key: value for key, value in config["dataset"].items() if key in DATASET_KEYS},
            reference_scores={
                name: _compute_reference_score(run, split, name)
                for name in names
                if math.isfinite(run.metrics.get(f"{split}_{name}", math.nan))
            },
            reference_split=split if names else "",
            reference_row_count=split_info.test_row_count or split_info.train_row_count,
            holds_training_rows=run.metadata.holds_training_rows,
        )

    def to_json(self) -> bytes:
        return json.dumps(dump_record(self, MODEL_CARD_FORMAT), indent=1).encode()

    @classmethod
    def from_json(cls, content: bytes) -> ModelCard:
        try:
            document = MODEL_CARD_FORMAT.upgrade_document(json.loads(content), "The model card")
            return load_record(cls, document)
        except ValueError, LookupError, TypeError, AttributeError:
            raise InputError(
                "The card of this model is damaged. Export it again.", code="corrupt-model-card"
            ) from None


def _compute_reference_score(run: Run, split: str, metric: str) -> list[float]:
    """Return the `metric` of `run` on `split`, followed by the bounds of its interval, if any."""
    score = run.metrics[f"{split}_{metric}"]
    fold_scores = list(filter(math.isfinite, run.fold_scores.get(f"val_{metric}", ())))
    if split == "test" or len(fold_scores) < 2:
        return [score, *run.metadata.intervals.get(metric, ())]
    standard_error = compute_corrected_error(fold_scores, run.split_info)
    margin = float(stdtrit(len(fold_scores) - 1, UPPER_QUANTILE) * standard_error)
    return [score, score - margin, score + margin]
