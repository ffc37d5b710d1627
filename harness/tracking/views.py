"""Saved views of the MLflow UI, whose default view shows no metrics, and URLs of its pages."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, urlparse
from urllib.request import url2pathname

from harness.analysis.settings import is_seed
from harness.core.run import Run
from harness.metrics.registry import UNSUPERVISED_METRIC_NAMES
from harness.tracking import codec
from harness.tracking.location import StoreLocation
from harness.tracking.server import find_ui_url
from harness.tracking.store import Store, get_time_millis

MAX_NOTE_LENGTH = 5_000  # the limit of an experiment tag
MAX_DESCRIPTION_LENGTH = 4_000  # leaves space in the note for the user's text
MAX_METRIC_COLUMNS = 6
MAX_PARAM_COLUMNS = 8
MAX_PARAM_CHARTS = 4
VIEW_TAG_PREFIX = "mlflow.sharedViewState."
MANAGED_VIEW_PATTERN = re.compile(rf"{VIEW_TAG_PREFIX}harness(-\d+)?")
NOTE_TAG = "mlflow.note.content"
NOTE_START_MARKER = "<!-- harness -->"
NOTE_END_MARKER = "<!-- /harness -->"
RANKED_FILTER = f"tags.`{codec.RANKED_IN_TAG}` != '{codec.NOT_RANKED}'"
WORKFLOW_QUERY = "workflowType=machine_learning"


@dataclass(frozen=True)
class View:
    """A runs table with the verdict, the main metrics and the settings that vary."""

    name: str
    verdict_tag: str
    metrics: Sequence[str]
    params: Sequence[str]
    filter: str
    ascending: bool = False
    is_overview: bool = False  # spans several datasets, whose scores are not comparable

    def build_state(self) -> dict[str, Any]:
        """Return the view in the JSON format of the MLflow UI."""
        metrics = [f"metrics.`{key}`" for key in self.metrics]
        params = [f"params.`{key}`" for key in self.params]
        verdict = f"tags.`{self.verdict_tag}`"
        name = "attributes.`Run Name`"
        leading = params[:1] if self.is_overview else []
        columns = list(dict.fromkeys([*leading, verdict, *metrics, *params]))
        columns.insert(len(leading) + 2, "attributes.`Models`")
        flags = {"deleted": False, "isGenerated": False}
        section = {"uuid": "answer", "name": "Scores", "display": True, "isReordered": False}
        chart_options = {"metricSectionId": "answer", "runsCountToCompare": 100, **flags}
        return {
            "selectedColumns": columns,
            "columnOrder": [name, *columns],
            "columnWidths": {name: 260, verdict: 160},
            "orderByKey": (leading or metrics)[0],
            "orderByAsc": self.ascending,
            "searchFilter": self.filter,
            "runsHiddenMode": "SHOW_ALL",
            "isAccordionReordered": True,
            "compareRunSections": [section | flags],
            "compareRunCharts": [
                {"uuid": f"chart{index}", **chart_options, **chart}
                for index, chart in enumerate(self._build_charts())
            ],
        }

    def _build_charts(self) -> list[dict[str, Any]]:
        if self.is_overview:
            return []
        params = [key for key in self.params if key != "algorithm"][:MAX_PARAM_CHARTS]
        x_axes = [{"key": key, "type": "METRIC"} for key in self.metrics[1:2]]
        x_axes += [{"key": key, "type": "PARAM"} for key in params]
        y_axis = {"key": self.metrics[0], "type": "METRIC"}
        return [
            {"type": "BAR", "metricKey": self.metrics[0]},
            *({"type": "SCATTER", "xaxis": x_axis, "yaxis": y_axis} for x_axis in x_axes),
        ]


def build_ranking_view(
    label: str, runs: Sequence[Run], metric_key: str, ascending: bool, verdict_tag: str
) -> View:
    """Build the view of the `runs` that are ranked under `label`, sorted by `metric_key`."""
    metrics = [metric_key]
    if not metric_key.startswith(codec.RESCORED_PREFIX):
        metrics.append(re.sub("^(val|test)_", "train_", metric_key))
    metrics += [name for name in UNSUPERVISED_METRIC_NAMES if name in runs[0].metrics]
    metrics = list(dict.fromkeys([*metrics, "fit_seconds"]))
    first_values: dict[tuple[str, str], Any] = {}
    varying_keys = dict.fromkeys(
        key
        for run in runs
        for key, value in run.settings.items()
        if first_values.setdefault((run.algorithm, key), value) != value
    )
    keys = sorted(varying_keys, key=is_seed)[:MAX_PARAM_COLUMNS]
    if runs[0].has_standard_settings:
        params = ["algorithm", *map(codec.encode_param_key, keys)]
    else:
        params = list(map(codec.encode_app_param_key, keys))
    query = f"tags.`{codec.RANKED_IN_TAG}` = '{codec.encode_dataset_label(label)}'"
    return View(label, verdict_tag, metrics, params, query, ascending)


def index_views(views: Sequence[View]) -> dict[str, View]:
    """Return `views` by share key, with a main view that also shows the summary run."""
    if len(views) < 2:
        return {_get_view_key(): replace(view, filter=RANKED_FILTER) for view in views}
    overview = View(
        name="all data sets",
        verdict_tag=views[0].verdict_tag,
        metrics=list(dict.fromkeys(view.metrics[0] for view in views))[:MAX_METRIC_COLUMNS],
        params=["dataset", "algorithm"],
        filter=RANKED_FILTER,
        ascending=True,
        is_overview=True,
    )
    dataset_views = {_get_view_key(index): view for index, view in enumerate(views)}
    return {_get_view_key(): overview, **dataset_views}


def save_views(store: Store, experiment: Any, views: Mapping[str, View], description: str) -> None:
    """Write the changed `views` and `description` of `experiment`, preserving the user's notes."""
    experiment_id = experiment.experiment_id
    for key, view in views.items():
        content = {"name": f"harness: {view.name}", "state": _dump_json(view.build_state())}
        if _dump_json(content)[1:] not in experiment.tags.get(VIEW_TAG_PREFIX + key, ""):
            value = _dump_json({"createdAt": get_time_millis(), **content})
            store.set_experiment_tag(experiment_id, VIEW_TAG_PREFIX + key, value)
    for tag in filter(MANAGED_VIEW_PATTERN.fullmatch, experiment.tags):
        if views and tag.removeprefix(VIEW_TAG_PREFIX) not in views:
            with store.lock_for_writing():
                store.delete_if_exists(store.client.delete_experiment_tag, experiment_id, tag)

    old_note = experiment.tags.get(NOTE_TAG, "")
    section = f"{NOTE_START_MARKER}\n\n{description}\n\n{NOTE_END_MARKER}"
    prefix, _, remainder = old_note.partition(NOTE_START_MARKER)
    note = f"{section}\n\n{old_note}".rstrip()
    if remainder:
        note = prefix + section + remainder.partition(NOTE_END_MARKER)[2]
    if note != old_note and len(note) < MAX_NOTE_LENGTH:  # truncation would lose the user's text
        store.set_experiment_tag(experiment_id, NOTE_TAG, note)


def _get_view_key(index: int | None = None) -> str:
    return "harness" if index is None else f"harness-{index + 1}"


def _dump_json(content: Any) -> str:
    return json.dumps(content, separators=(",", ":"))


@dataclass(frozen=True)
class ExperimentUrls:
    """The URLs of one experiment's pages in the UI. They are relative if `base_url` is empty."""

    base_url: str
    experiment_id: str

    @property
    def _experiment_url(self) -> str:
        fragment = f"#/experiments/{self.experiment_id}"
        return f"{self.base_url}/{fragment}" if self.base_url else fragment

    def get_table_url(self, dataset_index: int | None = None) -> str:
        """Return the URL of the main view, or of the view for `dataset_index`."""
        key = _get_view_key(dataset_index)
        return f"{self._experiment_url}/runs?{WORKFLOW_QUERY}&viewStateShareKey={key}"

    def get_run_url(self, run_id: str) -> str:
        return f"{self._experiment_url}/runs/{run_id}?{WORKFLOW_QUERY}"

    def get_model_url(self, model_id: str) -> str:
        return f"{self._experiment_url}/models/{model_id}?{WORKFLOW_QUERY}"

    def get_report_url(self, summary_run_id: str) -> str:
        return self.get_run_url(f"{summary_run_id}/artifacts/report.html")

    def get_links(
        self, top_run_ids: Sequence[str] = (), has_several_datasets: bool = False
    ) -> dict[str, str]:
        """Return URLs by label. The charts and `top_run_ids` are those of the first dataset."""
        charts_url = self.get_table_url(0 if has_several_datasets else None)
        links = {
            "Runs": self.get_table_url(),
            "Charts": f"{charts_url}&compareRunsMode=CHART",
            "Models": f"{self._experiment_url}/models?{WORKFLOW_QUERY}",
        }
        if len(top_run_ids) > 1:
            runs = quote(_dump_json(list(top_run_ids)), safe="")
            experiments = quote(_dump_json([self.experiment_id]), safe="")
            query = f"runs={runs}&experiments={experiments}&{WORKFLOW_QUERY}"
            links["Top runs"] = f"{self.base_url}/#/compare-runs?{query}"
        return links


def locate_artifacts(
    location: StoreLocation, experiment_id: str, run_id: str, artifact_uri: str
) -> str:
    """Return the local directory of `artifact_uri`, else its page in a running UI, else the URI."""
    if artifact_uri.startswith(("file:", "/")) and not location.is_server:
        return url2pathname(urlparse(artifact_uri).path)
    if base_url := find_ui_url(location):
        return f"{base_url}/#/experiments/{experiment_id}/runs/{run_id}/artifacts"
    return artifact_uri
