"""Finds the artifact directories of deleted experiments."""

from collections.abc import Iterator
from pathlib import Path

from mlflow.entities import ViewType

from harness.tracking import codec, relocation
from harness.tracking.store import TARGETS_DIRECTORY, Store

PURGED_NAME = "(purged)"


def find_deleted_experiments(store: Store) -> Iterator[tuple[str, str]]:
    """Yield the name and artifact URI of each experiment in `store` that is deleted or purged."""
    experiments = list(store.paginate(store.client.search_experiments, view_type=ViewType.ALL))
    for experiment in experiments:
        if experiment.lifecycle_stage == "deleted" and codec.LAST_USED_TAG in experiment.tags:
            yield experiment.name, experiment.artifact_location
    if store.location.database is None:
        return
    known_names = {Path(experiment.artifact_location).name for experiment in experiments}
    for targets in store.location.database.parent.glob(
        f"{relocation.ARTIFACTS_DIRECTORY}/*/{TARGETS_DIRECTORY}"
    ):
        if targets.parent.name not in known_names and _is_purged(targets.parent):
            yield PURGED_NAME, targets.parent.as_uri()


def _is_purged(directory: Path) -> bool:
    """Return whether no run has files in `directory`, which may belong to another database."""
    return not any(directory.glob("*/artifacts/*"))
