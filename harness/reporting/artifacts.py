"""The run artifacts that the HTML report uses. It omits the parts whose artifacts are missing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harness.analysis.results import Analysis, Entry, Ranking
from harness.core.run import Run
from harness.inspection.explanation import Explanation

MAX_EXPLAINED_DATASETS = 24
MAX_COMPARED_MODELS = 4
MAX_PLOTTED_RUNS = 24


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """A model's predictions for rows that it was not fitted on."""

    y: np.ndarray  # numbers, or indices into `classes`
    predicted: np.ndarray
    weights: np.ndarray
    classes: tuple[Any, ...] = ()
    positive: int | None = None  # an index into `classes`
    scores: np.ndarray | None = None  # a column for each class: probabilities, or decision values
    has_probabilities: bool = False
    # For each row, the mean target or the majority class of the rows that the model was fitted on.
    constant_predictions: np.ndarray | None = None

    @property
    def positive_rate(self) -> float:
        return float(np.average(self.y == self.positive, weights=self.weights))


@dataclass(frozen=True)
class ReportArtifacts:
    """Each mapping is keyed by run id."""

    explanations: Mapping[str, Explanation] = field(default_factory=dict)
    out_of_fold: Mapping[str, HeldOutPredictions] = field(default_factory=dict)
    test: Mapping[str, HeldOutPredictions] = field(default_factory=dict)
    plots: Mapping[str, Mapping[str, bytes]] = field(default_factory=dict)
    get_run_url: Callable[[str], str] = lambda run_id: ""  # in the MLflow UI


def has_table(run: Run) -> bool:
    """Return whether harness had access to the rows and the model of `run`."""
    return bool(run.split_info.train_row_count)


def select_compared_entries(ranking: Ranking) -> list[Entry]:
    """Return the recommended job of `ranking`, and the best jobs of the next best algorithms."""
    selected = ranking.recommended
    if selected is None:
        return []
    others = [
        entry
        for entry in ranking.best_by_algorithm.values()
        if entry.algorithm != selected.algorithm and not entry.is_dummy
    ]
    return [selected, *others][:MAX_COMPARED_MODELS]


def select_plotted_entries(analysis: Analysis) -> list[Entry]:
    """Return the jobs of `analysis` whose plots the report embeds, in order of priority."""
    rankings = analysis.rankings
    entries = [
        *filter(None, (ranking.recommended or ranking.best for ranking in rankings)),
        *(entry for ranking in rankings for entry in ranking.best_by_algorithm.values()),
        *(entry for ranking in rankings for entry in ranking.scored[:MAX_PLOTTED_RUNS]),
    ]
    return [entry for entry in dict.fromkeys(entries) if entry.run.plots][:MAX_PLOTTED_RUNS]
