"""Writes the tags and metrics that show the current ranking in the MLflow UI."""

from collections.abc import Mapping

from mlflow.entities import Metric, RunTag

from harness.tracking import codec, sqlite_store
from harness.tracking.store import Store, get_time_millis


def set_verdict_tags(store: Store, tags_by_run: Mapping[str, codec.VerdictTags]) -> None:
    """Replace the verdict tags of the runs in `tags_by_run`, which `store` must have read.

    Only the tags that differ are written.
    """
    changes = {}  # None deletes a tag
    for run_id, new_tags in tags_by_run.items():
        old_tags = store.verdict_tags.get(run_id, {})
        if differences := new_tags.items() ^ old_tags.items():
            changes[run_id] = {key: new_tags.get(key) for key, _ in differences}
    if not changes:
        return

    def update_tags(run_id: str) -> None:
        if tags := [RunTag(key, value) for key, value in changes[run_id].items() if value]:
            store.call(store.client.log_batch, run_id, tags=tags)
        for key in changes[run_id].keys() - {tag.key for tag in tags}:
            store.delete_if_exists(store.client.delete_tag, run_id, key)

    with store.lock_for_writing():
        if store.direct_engine:
            sqlite_store.set_tags(store.direct_engine, changes)
        else:
            store.map_concurrently(update_tags, changes)
    store.verdict_tags |= tags_by_run


def log_rescored_metric(store: Store, key: str, scores: Mapping[str, float]) -> None:
    """Log the `scores` of `compare --metric`, by run id, so that the UI can sort by `key`."""

    def log_score(run_id: str) -> None:
        metric = Metric(codec.RESCORED_PREFIX + key, scores[run_id], get_time_millis(), 0)
        store.call(store.client.log_batch, run_id, [metric])

    with store.lock_for_writing():
        store.map_concurrently(log_score, scores)
