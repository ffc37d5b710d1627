"""Publishes an analysis to the MLflow UI: verdict tags, logged models, views and a description."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

from harness.analysis import Analysis
from harness.analysis.results import Ranking
from harness.reporting.renderers.markdown import escape_markdown
from harness.reporting.sections.benchmark import build_overall_answer
from harness.reporting.sections.leaderboard import iter_leaderboard_rows
from harness.reporting.sections.recommendation import build_answer
from harness.tracking import codec, views
from harness.tracking.logged_models import Winner, prepare_for_mlflow_gc, sync_logged_models
from harness.tracking.retry import STORE_ERRORS, is_permission_error
from harness.tracking.store import Store
from harness.tracking.verdict_tags import log_rescored_metric, set_verdict_tags
from harness.utils.console_logging import get_logger
from harness.utils.formatting import format_count

logger = get_logger(__name__)

MAX_VIEW_COUNT = 50
MAX_RESCORED_RUNS = 100  # for each dataset: one page of the UI's table


def publish_analysis(
    store: Store,
    experiment_id: str,
    analysis: Analysis,
    by_metric: Analysis | None = None,
    unlogged: Collection[str] = (),
) -> None:
    """Write the changes in `analysis` to `experiment_id`, unless `store` is read-only.

    `by_metric` is the analysis of `compare --metric`, and `unlogged` holds the ids of the runs that
    had not logged that metric.
    """
    verdict_tag = codec.VERDICT_BY_METRIC_TAG if by_metric else codec.VERDICT_TAG
    try:
        prepare_for_mlflow_gc(store, experiment_id)
        set_verdict_tags(store, _build_verdict_tags(analysis, by_metric))
        # Each dataset has its own view, since scores on different datasets have no common order.
        rankings = (by_metric or analysis).rankings[:MAX_VIEW_COUNT]
        ranking_views = [_build_view(store, ranking, verdict_tag, unlogged) for ranking in rankings]
        model_ids = sync_logged_models(store, experiment_id, list(_iter_winners(analysis)))
        experiment = store.call(lambda: store.client.get_experiment(experiment_id))
        summary_id = store.find_summary_run_id(experiment_id)
        urls = views.ExperimentUrls("", experiment_id)  # relative, to work on any host and port
        description = _build_description(analysis, by_metric, urls, model_ids, summary_id)
        views.save_views(store, experiment, views.index_views(ranking_views), description)
    except STORE_ERRORS as error:
        if not is_permission_error(error):  # the result itself is intact, so this is only a warning
            logger.warning(
                "The MLflow UI may not show this answer: %s.", store.describe_error(error)
            )


def _build_verdict_tags(
    analysis: Analysis, by_metric: Analysis | None
) -> dict[str, dict[str, str]]:
    """Return the tags of each run in `analysis` and `by_metric`, by run id."""
    verdicts = {**analysis.unranked_reasons, **_get_verdicts(analysis)}
    metric_verdicts = _get_verdicts(by_metric) if by_metric else {}
    labels = {
        run.run_id: codec.encode_dataset_label(ranking.dataset)
        for ranking in (by_metric or analysis).rankings
        for run in ranking.runs
    }
    tags_by_run_id = {}
    for run_id, verdict in verdicts.items():
        tags = {
            codec.VERDICT_TAG: verdict,
            codec.VERDICT_BY_METRIC_TAG: metric_verdicts.get(run_id),
            codec.RANKED_IN_TAG: labels.get(run_id, codec.NOT_RANKED),
        }
        tags_by_run_id[run_id] = {key: value for key, value in tags.items() if value}
    return tags_by_run_id


def _get_verdicts(analysis: Analysis) -> dict[str, str]:
    """Return the verdict of each ranked run of `analysis`. Only a job's first seed has one."""
    verdicts = {run.run_id: "" for ranking in analysis.rankings for run in ranking.runs}
    for ranking in analysis.rankings:
        for row in iter_leaderboard_rows(ranking):
            verdicts[row.entry.run.run_id] = ",".join(row.verdict_labels)
    return verdicts


def _iter_winners(analysis: Analysis) -> Iterator[Winner]:
    for ranking in analysis.rankings:
        suffix = f" on {ranking.dataset}" if len(analysis.rankings) > 1 else ""
        if recommended := ranking.recommended:
            yield Winner(recommended.run, f"recommended {recommended.algorithm}{suffix}")
        for algorithm, entry in ranking.best_by_algorithm.items():
            if entry is not recommended and not entry.is_dummy:
                yield Winner(entry.run, f"top {algorithm}{suffix}")


def _build_view(
    store: Store, ranking: Ranking, verdict_tag: str, unlogged: Collection[str]
) -> views.View:
    """Return the view of `ranking`, and log its metric to `store` if a run is in `unlogged`."""
    runs = ranking.runs
    key = codec.encode_metric_key(ranking.metric.key)
    if any(run.run_id in unlogged for run in runs):
        scored_runs = [run for run in runs if key in run.metrics][:MAX_RESCORED_RUNS]
        log_rescored_metric(store, key, {run.run_id: run.metrics[key] for run in scored_runs})
        key = codec.RESCORED_PREFIX + key
    return views.build_ranking_view(
        ranking.dataset, runs, key, ranking.metric.sign < 0, verdict_tag
    )


def _build_description(
    analysis: Analysis,
    by_metric: Analysis | None,
    urls: views.ExperimentUrls,
    model_ids: Mapping[str, str],
    summary_id: str | None,
) -> str:
    """Return the experiment's description in Markdown. `model_ids` is keyed by run id."""
    timestamps = [run.timestamp_ms for ranking in analysis.rankings for run in ranking.runs]
    if not timestamps:
        return "No job has finished, so there is no answer."
    displayed = by_metric or analysis
    paragraphs = []
    if displayed.benchmark and len(displayed.benchmark.datasets) > 1:
        overall = build_overall_answer(displayed.benchmark)
        paragraphs += [
            f"**{escape_markdown(overall.headline)}**",
            escape_markdown(overall.evidence),
        ]
    for source in filter(None, (by_metric, analysis)):
        for index, ranking in enumerate(source.rankings[:MAX_VIEW_COUNT]):
            recommendation = build_answer(ranking, source)
            links = _get_model_links(ranking, urls, model_ids)
            if len(displayed.rankings) != 1 and source is displayed:
                links["runs"] = urls.get_table_url(index)
            subject = (
                f"{ranking.dataset}, by {ranking.metric.name}" if by_metric else ranking.dataset
            )
            headline = escape_markdown(f"{subject}: {recommendation.headline}")
            paragraphs.append(f"**{headline}** {_format_links(links)}")
            if len(displayed.rankings) == 1:
                paragraphs.append(escape_markdown(recommendation.evidence))
    links = {"ranked runs": urls.get_table_url()}
    footer = f"From {format_count(len(timestamps), 'run')}."
    if summary_id:
        links["report"] = urls.get_report_url(summary_id)
    else:
        footer += " For a report here: `harness compare --html report.html`"
    date = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(max(timestamps) / 1000))
    # The UI shows only the first line until the description is expanded.
    paragraphs[0] += f" · {_format_links(links)} · {date}"
    return _join_within_limit(paragraphs, footer)


def _get_model_links(
    ranking: Ranking, urls: views.ExperimentUrls, model_ids: Mapping[str, str]
) -> dict[str, str]:
    if ranking.recommended is None:
        return {}
    run_id = ranking.recommended.run.run_id
    links = {"recommended run": urls.get_run_url(run_id)}
    if model_id := model_ids.get(run_id):
        links["its model"] = urls.get_model_url(model_id)
    return links


def _format_links(links: Mapping[str, str]) -> str:
    return " · ".join(f"[{label}]({url})" for label, url in links.items())


def _join_within_limit(paragraphs: Sequence[str], footer: str) -> str:
    """Join `footer` to as many `paragraphs` as fit in an experiment's description."""
    lengths = accumulate(map(len, paragraphs))
    count = sum(length + len(footer) <= views.MAX_DESCRIPTION_LENGTH for length in lengths)
    included = list(paragraphs[:count])
    if count < len(paragraphs):
        included.append(f"{format_count(len(paragraphs) - count, 'more answer')}: see the report.")
    return "\n\n".join([*included, footer])
