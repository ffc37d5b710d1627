"""`harness.history`, which is `harness compare --history`."""

from harness.analysis import analyze_runs
from harness.api.results.comparison import Comparison
from harness.core.errors import InputError
from harness.gate.history import build_timeline
from harness.gate.history_report import ScoreHistory
from harness.planning.fingerprint_changes import describe_changes
from harness.runner.publication import publish_analysis
from harness.runner.working_tree import read_commit_parents, select_for_working_tree
from harness.tracking.evaluations import read_evaluations
from harness.tracking.store import open_existing_store


def history(
    name: str | None = None, *, metric: str | None = None, log: bool = False
) -> ScoreHistory:
    """Return the score of each job over the successive checks of an experiment.

    Args:
        name: The experiment. The default is the most recently used one.
        metric: The metric to track. The default is the ranking metric.
        log: Also log the plot to the experiment's summary run.

    Returns:
        The scores by commit, as a table and a plot, and the `evaluations` of its models.

    Raises:
        InputError: If the store, experiment or metric does not exist, or the experiment is empty.
        StoreError: If the MLflow store fails.
    """
    with open_existing_store() as store:
        experiment = store.get_experiment(name)
        experiment_id = experiment.experiment_id
        evaluations = read_evaluations(store, experiment_id)
        runs = store.read_runs(experiment_id)  # empty if the model was trained in another store
        if not (runs or evaluations):
            raise InputError(
                f"The experiment '{experiment.name}' has no runs of harness yet.",
                code="empty-experiment",
            )
        parents = read_commit_parents(runs)
        timeline = build_timeline(runs, metric if runs else None, describe_changes, parents)
        result = ScoreHistory(experiment.name, timeline, evaluations)
        if log and runs:  # the summary run is replaced, so it needs the comparison's files too
            selection = select_for_working_tree(runs)
            comparison = Comparison(experiment.name, runs, analysis=analyze_runs(selection, metric))
            comparison.attach_store(store.location, experiment_id)
            files = {**comparison.render_files(), "history.png": result.png}
            store.log_summary(experiment_id, files)
            publish_analysis(store, experiment_id, analyze_runs(selection))  # links to the new run
    return result
