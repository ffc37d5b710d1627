"""Selects the current runs of an experiment, and groups those that can be ranked together.

Every command resolves an experiment's name with `select_current_runs`. A run records the options
of the last sweep that requested it, so the newest run on a dataset identifies the current table,
split, threshold and code.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness.analysis.settings import UNSET, format_name, get_sort_key, group_by
from harness.core.dataset import DataSource
from harness.core.run import Run, Status

# The reasons why a run is not ranked. They are also values of the tag `harness.verdict`.
SUPERSEDED = "replaced by a later run of the same job"
REPLACED = "on a data set that --replace set aside"
OTHER_DATA = "on other data"
OTHER_SPLIT = "on another split"
OTHER_THRESHOLD = "with another threshold"
OTHER_CODE = "made with another version of your code"
OTHER_CALIBRATION = "with another value of calibrate"
OTHER_BRANCH = "made with the code of another branch"
OTHER_METRIC = "scored by another version of the metric"
FEWER_TRAINING_ROWS = "on fewer training rows"
IN_OUTER_FOLD = "in an outer fold of split=nested"
DROPPED = "dropped by a race"
STOPPED_BY_BUDGET = "stopped by the budget"
FAILED = "failed"


@dataclass(frozen=True)
class Checkout:
    """The state of the working directory. With the default, only the newest runs decide."""

    module_digests: Mapping[str, str] = field(default_factory=dict)  # by "code:NAME"
    table_digests: Mapping[str, str] = field(default_factory=dict)  # by path, if the file exists
    other_branch_run_ids: Collection[str] = ()  # of runs whose code is only on another branch


@dataclass(frozen=True, eq=False)
class ComparableRuns:
    """Current runs with one data digest, target, task, split and threshold, oldest first."""

    label: str
    variant: Mapping[str, Any]
    runs: Sequence[Run]  # finished
    failed: Sequence[Run] = ()
    dropped: Sequence[Run] = ()

    @property
    def all_runs(self) -> list[Run]:
        return [*self.runs, *self.failed, *self.dropped]


@dataclass(frozen=True, eq=False)
class Selection:
    groups: Sequence[ComparableRuns]
    excluded: Sequence[tuple[Run, str]]  # each run that is not current, with the reason

    def restrict_to(self, run_ids: Collection[str]) -> Selection:
        """Return the groups that contain one of `run_ids`; `self` if that removes nothing."""
        groups = [g for g in self.groups if any(run.run_id in run_ids for run in g.all_runs)]
        datasets = {run.dataset for group in groups for run in group.all_runs}
        excluded = [(run, reason) for run, reason in self.excluded if run.dataset in datasets]
        if len(groups) == len(self.groups) and len(excluded) == len(self.excluded):
            return self
        return Selection(groups, excluded)


def select_current_runs(runs: Sequence[Run], checkout: Checkout | None = None) -> Selection:
    """Partition all `runs` of an experiment into the groups that match `checkout`, and the rest."""
    runs = sorted(
        runs, key=lambda run: (run.timestamp_ms, run.status is Status.FINISHED, run.run_id)
    )
    selector = _RunSelector(checkout or Checkout())
    groups = [group for group in selector.iter_groups(_upgrade_digests(runs)) if group.all_runs]
    return Selection(groups, selector.excluded)


class _RunSelector:
    """Each method takes runs oldest first, and adds those that it removes to `excluded`."""

    def __init__(self, checkout: Checkout) -> None:
        self.excluded: list[tuple[Run, str]] = []
        self._checkout = checkout

    def iter_groups(self, runs: list[Run]) -> Iterator[ComparableRuns]:
        other_branch_ids = self._checkout.other_branch_run_ids
        runs = self._filter_runs(runs, lambda run: run.run_id not in other_branch_ids, OTHER_BRANCH)
        code = _get_current_code(runs, self._checkout)
        cutoff_ms = max((run.replaces_before_ms for run in runs), default=0)
        for dataset, dataset_runs in sorted(group_by(runs, lambda run: run.dataset).items()):
            runs_by_task = group_by(dataset_runs, _get_unsupervised_task)
            variants = [
                (task, variant, members)
                for task in sorted(runs_by_task)
                for variant, members in self._split_variants(runs_by_task[task], cutoff_ms)
            ]
            has_several_tasks = len({task for task, _, _ in variants}) > 1
            for task, variant, members in variants:
                label = format_name(dataset, variant)
                if task and has_several_tasks:
                    label += f" ({task})"
                members = self._filter_runs(members, lambda run: _has_inputs(run, code), OTHER_CODE)
                yield self._select_latest_runs(label, variant, members)

    def _filter_runs(
        self, runs: Sequence[Run], predicate: Callable[[Run], bool], reason: str
    ) -> list[Run]:
        runs_by_outcome = group_by(runs, predicate)
        self.excluded += [(run, reason) for run in runs_by_outcome.get(False, ())]
        return runs_by_outcome.get(True, [])

    def _match_newest(self, runs: list[Run], key: Callable[[Run], Any], reason: str) -> list[Run]:
        """Return the `runs` whose `key` equals that of the newest one."""
        expected = key(runs[-1])
        return self._filter_runs(runs, lambda run: key(run) == expected, reason)

    def _split_variants(
        self, runs: list[Run], cutoff_ms: int
    ) -> list[tuple[dict[str, Any], list[Run]]]:
        """Group `runs` by table, and by the data settings that the last sweep varied.

        A table whose last run is older than `cutoff_ms` is excluded.
        """
        newest = runs[-1]
        if not newest.has_standard_settings:  # keys such as `dataset` have no special meaning
            files = dict(_list_inputs(runs, "file:"))
            return [({}, self._filter_runs(runs, lambda run: _has_inputs(run, files), OTHER_DATA))]
        last_sweep = [run for run in runs if run.timestamp_ms == newest.timestamp_ms]
        swept_keys = {key for run in last_sweep for key in run.swept_keys}
        data_keys = sorted(key for key in swept_keys if key.startswith("dataset."))
        split_keys = sorted(
            key for key in swept_keys - {"split.train_size"} if key.partition(".")[0] == "split"
        )
        groups = []
        for variant_runs in _group_by_values(runs, data_keys):
            for table_runs in self._group_by_table(variant_runs):
                if table_runs[-1].timestamp_ms < cutoff_ms:
                    self.excluded += [(run, REPLACED) for run in table_runs]
                    continue
                current_runs = self._match_current_options(table_runs, swept_keys)
                for split_runs in _group_by_values(current_runs, split_keys):
                    groups.append(self._match_newest(split_runs, _get_split, OTHER_SPLIT))
        variants = _list_variants([group[-1] for group in groups], data_keys + split_keys)
        return list(zip(variants, groups, strict=True))

    def _match_current_options(self, runs: list[Run], swept_keys: set[str]) -> list[Run]:
        """Return the `runs` on the current data, with the newest options outside `swept_keys`."""
        # The table on disk is current if any run used it. Otherwise the last one used is.
        digests = {run.data_digest for run in runs if is_on_disk(run.source, self._checkout)}
        if digests:
            runs = self._filter_runs(runs, lambda run: run.data_digest in digests, OTHER_DATA)
        runs = self._match_newest(runs, lambda run: (run.data_digest, run.task), OTHER_DATA)
        if "threshold" not in swept_keys:
            runs = self._match_newest(runs, _get_threshold, OTHER_THRESHOLD)
        if "calibrate" not in swept_keys:
            runs = self._match_newest(
                runs, lambda run: bool(run.settings.get("calibrate")), OTHER_CALIBRATION
            )
        if swept_keys.isdisjoint(("split", "split.outer_folds")):
            runs = self._match_newest(
                runs, lambda run: run.settings.get("split.outer_folds"), OTHER_SPLIT
            )
        return runs

    def _select_latest_runs(
        self, label: str, variant: Mapping[str, Any], runs: list[Run]
    ) -> ComparableRuns:
        """Keep each job's last result in `runs`, and its last failure if that is more recent."""
        results: dict[str, Run] = {}
        failures: dict[str, Run] = {}
        for run in runs:
            failures.pop(run.identity, None)
            if run.status is Status.FAILED:
                failures[run.identity] = run
            elif not _is_redundant_drop(run, results.get(run.identity)):
                results[run.identity] = run
        latest_ids = set(map(id, (*results.values(), *failures.values())))
        runs = self._filter_runs(runs, lambda run: id(run) in latest_ids, SUPERSEDED)
        return ComparableRuns(
            label,
            variant,
            runs=[run for run in runs if run.status is Status.FINISHED],
            failed=list(failures.values()),
            dropped=[run for run in runs if run.status is Status.DROPPED],
        )

    def _group_by_table(self, runs: list[Run]) -> list[list[Run]]:
        """Group `runs` by table and target, across edits and moves of the table's file."""
        lineages: list[list[Run]] = []  # the newest run on each version of a table
        lineage_ids = {}
        for version, (run, *_) in group_by(reversed(runs), _get_table_version).items():
            for lineage in lineages:
                if any(self._is_successor(newer, run) for newer in lineage):
                    break
            else:
                lineage = []
                lineages.append(lineage)
            lineage.append(run)
            lineage_ids[version] = id(lineage)
        return list(group_by(runs, lambda run: lineage_ids[_get_table_version(run)]).values())

    def _is_successor(self, newer: Run, older: Run) -> bool:
        """Return whether `newer` has the target and the table, edited or moved, of `older`."""
        if newer.target != older.target:
            return False
        if newer.data_digest == older.data_digest:
            return True
        if _get_row_range(newer) is not UNSET and _get_row_range(older) is UNSET:
            return False  # a subset of the rows never supersedes the full table
        if newer.source is None or older.source is None or newer.source.name == older.source.name:
            return True
        paths = self._checkout.table_digests
        return (
            older.source.is_file and older.source.name not in paths and newer.source.name in paths
        )


def is_on_disk(source: DataSource | None, checkout: Checkout) -> bool:
    return source is not None and checkout.table_digests.get(source.name) == source.digest


def filter_by_metric_digest(runs: Sequence[Run], metric: str) -> list[Run]:
    """Return `runs` without those that an older version of the custom `metric` scored."""
    digests = [run.metric_digest for run in runs if run.metric == metric]
    return [run for run in runs if run.metric != metric or run.metric_digest == digests[-1]]


def group_by_training_size(runs: Sequence[Run]) -> list[list[Run]]:
    """Return a list of `runs` for each training size, smallest first."""
    groups = group_by(
        runs, lambda run: (run.split_info.fold_train_row_count, run.split_info.train_row_count)
    )
    return [groups[size] for size in sorted(groups)]


def get_unranked_reason(run: Run) -> str:
    """Return the verdict of `run` if its job did not finish, and otherwise ""."""
    if run.is_stopped_by_budget:
        return STOPPED_BY_BUDGET
    return {Status.FAILED: FAILED, Status.DROPPED: DROPPED}.get(run.status, "")


def _upgrade_digests(runs: list[Run]) -> list[Run]:
    """Replace the bit-exact digests that version 0.1 stored in `runs`, where a later run can."""
    digests = {r.exact_digest: r.data_digest for r in runs if r.exact_digest != r.data_digest}
    return [
        replace(run, data_digest=digests[run.data_digest]) if run.data_digest in digests else run
        for run in runs
    ]


def _list_inputs(runs: Sequence[Run], *prefixes: str) -> list[tuple[str, str]]:
    """Return the fingerprint inputs of `runs` whose keys start with one of `prefixes`."""
    return [
        item
        for run in runs
        for item in run.fingerprint_inputs.items()
        if item[0].startswith(prefixes)
    ]


def _get_current_code(runs: Sequence[Run], checkout: Checkout) -> dict[str, str]:
    """Return each module's digest in `checkout` if one of `runs` used it, or else the last used."""
    used_digests = _list_inputs(runs, "code:", "package:")
    return dict(used_digests) | dict(checkout.module_digests.items() & set(used_digests))


def _has_inputs(run: Run, digests: Mapping[str, str]) -> bool:
    return all(run.fingerprint_inputs.get(key, digest) == digest for key, digest in digests.items())


def _is_redundant_drop(run: Run, previous: Run | None) -> bool:
    """Return whether a race dropped `run`, although `previous` finished with the same inputs."""
    if previous is None or (run.status, previous.status) != (Status.DROPPED, Status.FINISHED):
        return False
    return run.fingerprint is not None and run.fingerprint == previous.fingerprint


def _get_unsupervised_task(run: Run) -> str:
    return "" if run.task.is_supervised else run.task.value


def _get_table_version(run: Run) -> tuple[Any, ...]:
    return run.source and run.source.name, run.target, _get_row_range(run) is UNSET, run.data_digest


def _get_row_range(run: Run) -> Any:
    return run.settings.get("dataset.rows") or UNSET


def _get_split(run: Run) -> tuple[str, str]:
    return run.split_info.digest, run.split_info.ranks_on


def _get_threshold(run: Run) -> tuple[Any, str | None]:
    return run.settings.get("threshold"), run.fingerprint_inputs.get("threshold:metric")


def _list_variants(runs: Sequence[Run], keys: Sequence[str]) -> list[dict[str, Any]]:
    """Return, for each of `runs`, the values of `keys` and of its table that differ among them."""
    variants = []
    for run in runs:
        variant = {"dataset.target": run.target, "dataset.rows": _get_row_range(run)}
        variant |= {key: run.settings.get(key, UNSET) for key in keys}
        if run.source:
            variant["dataset.path" if run.source.is_file else "dataset.frame"] = run.source.name
        variants.append(variant)
    distinct_items = {(key, repr(value)) for variant in variants for key, value in variant.items()}
    value_counts = Counter(key for key, _ in distinct_items)
    return [
        {key: value for key, value in variant.items() if value_counts[key] > 1}
        for variant in variants
    ]


def _group_by_values(runs: Sequence[Run], keys: Sequence[str]) -> list[list[Run]]:
    groups = group_by(
        runs, lambda run: tuple(get_sort_key(run.settings.get(key, UNSET)) for key in keys)
    )
    return [groups[values] for values in sorted(groups)]
