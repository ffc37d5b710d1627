"""Reads the artifacts that the HTML report shows: predictions, explanations and plots."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np

from harness.analysis import Analysis
from harness.core.prediction_archive import StoredTargets
from harness.core.predictions import Predictions, concatenate_predictions
from harness.core.run import Run
from harness.inference.stored_predictions import StoredPredictions
from harness.inspection.explanation import EXPLANATION_FILE, Explanation
from harness.metrics.scoring import build_metric_inputs
from harness.reporting.artifacts import (
    MAX_EXPLAINED_DATASETS,
    HeldOutPredictions,
    ReportArtifacts,
    select_compared_entries,
    select_plotted_entries,
)
from harness.tracking.files import PLOTS_DIRECTORY
from harness.tracking.store import Store


def read_report_artifacts(
    store: Store, experiment_id: str, analysis: Analysis, get_run_url: Callable[[str], str]
) -> ReportArtifacts:
    """Read from `store` the artifacts of the runs that the report of `analysis` details."""
    reader = StoredPredictions(store, experiment_id)
    explanations = {}
    out_of_fold = {}
    test = {}

    def read_predictions(run: Run) -> None:
        with suppress(BadZipFile, ValueError, LookupError, EOFError):  # a corrupt file
            if stored := reader.read_predictions(run):
                targets, parts = stored
                test_part = run.split_info.fold_count
                if test_part in parts:
                    test[run.run_id] = _build_held_out(targets, {test_part: parts.pop(test_part)})
                if parts:
                    out_of_fold[run.run_id] = _build_held_out(targets, parts)

    def read_explanation(run: Run) -> None:
        content = store.read_artifact(run.run_id, EXPLANATION_FILE)
        if content and (explanation := Explanation.from_json(content)):
            explanations[run.run_id] = explanation

    rankings = analysis.rankings[:MAX_EXPLAINED_DATASETS]
    runs = [entry.run for ranking in rankings for entry in select_compared_entries(ranking)]
    store.map_concurrently(read_predictions, runs)
    explained_runs = [run for run in runs if run.metadata.top_features is not None]
    store.map_concurrently(read_explanation, explained_runs)
    plots = store.map_concurrently(
        lambda run_id: (run_id, store.read_files(run_id, PLOTS_DIRECTORY)),
        [entry.run.run_id for entry in select_plotted_entries(analysis)],
    )
    return ReportArtifacts(explanations, out_of_fold, test, dict(plots), get_run_url)


def _build_held_out(
    targets: StoredTargets, by_part: Mapping[int, Predictions]
) -> HeldOutPredictions:
    """Join the predictions of `by_part` with `targets`. A repeated row keeps its first part."""
    predictions = concatenate_predictions([*by_part.values()])
    first_indices = np.unique(predictions.rows, return_index=True)[1]
    constants = targets.constant_predictions
    if constants is not None:
        row_counts = [len(part.rows) for part in by_part.values()]
        constants = np.repeat(constants[[*by_part]], row_counts)[first_indices]
    inputs = build_metric_inputs(targets.dataset, predictions.take(first_indices))
    has_probabilities = inputs.probabilities is not None
    return HeldOutPredictions(
        inputs.y,
        inputs.predicted,
        np.ones(len(inputs.y)) if inputs.weights is None else inputs.weights,
        inputs.classes,
        inputs.positive,
        inputs.probabilities if has_probabilities else inputs.ranking_scores,
        has_probabilities,
        constants,
    )
