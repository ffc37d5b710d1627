"""`harness ui`."""

import sys
import webbrowser
from argparse import Namespace
from contextlib import suppress

from harness.analysis import analyze_runs
from harness.core.errors import HarnessError
from harness.runner.publication import publish_analysis
from harness.runner.working_tree import select_for_working_tree
from harness.tracking import views
from harness.tracking.location import StoreLocation
from harness.tracking.server import format_ui_url, serve_ui
from harness.tracking.store import open_store


def main(options: Namespace) -> int:
    location = StoreLocation.find_existing()
    with open_store(location) as store:  # this also updates the paths of a relocated store
        experiment = store.get_experiment(None)
        # Runs may have been deleted since the last sweep, or be from a version without verdicts.
        if runs := store.read_runs(experiment.experiment_id):
            analysis = analyze_runs(select_for_working_tree(runs))
            publish_analysis(store, experiment.experiment_id, analysis)
    base_url = (
        location.display_name.rstrip("/") if location.is_server else format_ui_url(options.port)
    )
    url = views.ExperimentUrls(base_url, experiment.experiment_id).get_table_url()
    if location.is_server:
        _open_url(experiment.name, url)
        return 0
    with suppress(KeyboardInterrupt), serve_ui(location, options.port) as server:
        _open_url(experiment.name, url)
        print("Ctrl-C stops the server.", file=sys.stderr)
        if server.wait() > 0:
            raise HarnessError("The MLflow server exited unexpectedly.", code="server-exited")
    return 0


def _open_url(experiment_name: str, url: str) -> None:
    print(f"{experiment_name}: {url}", flush=True)
    if sys.stdout.isatty():
        webbrowser.open(url)
