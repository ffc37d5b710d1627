"""Builds leaderboard entries from runs: infers the axes, averages over seeds, and sorts."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, zip_longest

import numpy as np

from harness.analysis.results import Entry, RankingMetric, compute_mean
from harness.analysis.settings import (
    UNSET,
    format_name,
    get_sort_key,
    group_by,
    is_app_replicate,
    is_data_setting,
    is_seed,
)
from harness.core.run import Run

SIGNIFICANT_DIGITS = 12  # scores that differ only by rounding error are equal
_DATE = re.compile(r"20\d\d-?\d\d-?\d\d")


def build_entries(runs: Sequence[Run], metric: RankingMetric) -> list[Entry]:
    """Return one entry for each job, best first by `metric`. `runs` are ordered oldest first."""
    # A pipeline's default `preprocess` differs from that of other algorithms, but is not an axis.
    name_keys = []
    if runs[0].has_standard_settings and any("preprocess" in run.explicit_keys for run in runs):
        name_keys = _list_varying_keys(runs, ["preprocess"])
    incomplete_ids = _find_runs_with_missing_folds(runs, metric.key)
    entries = []
    for algorithm_runs in group_by(runs, lambda run: run.algorithm).values():
        for entry in _iter_algorithm_entries(algorithm_runs, metric.key, name_keys):
            if not math.isfinite(entry.score) or not incomplete_ids.isdisjoint(map(id, entry.runs)):
                entry = replace(entry, score=math.nan)
            entries.append(entry)
    return sorted(
        entries,
        key=lambda entry: (-get_signed_score(entry, metric), entry.run.complexity_rank, entry.name),
    )


def get_signed_score(entry: Entry, metric: RankingMetric) -> float:
    """Return the score of `entry` so that larger is better by `metric`, and NaN is worst."""
    if math.isnan(entry.score):
        return -math.inf
    return metric.sign * float(f"{entry.score:.{SIGNIFICANT_DIGITS}g}")


def get_settings_key(run: Run, prefix: str = "") -> str:
    """Return a key for the settings of `run` under `prefix`, except its data and seeds.

    The key distinguishes 1 from 1.0.
    """
    keys = sorted(key for key in run.settings if key.startswith(prefix))
    return repr([(key, run.settings[key]) for key in keys if is_model_setting(key)])


def is_model_setting(key: str) -> bool:
    return not (is_data_setting(key) or is_seed(key))


def _find_runs_with_missing_folds(runs: Sequence[Run], key: str) -> set[int]:
    """Return the `id` of each of `runs` that lacks `key` on a fold where another one has it."""
    object_ids: set[int] = set()
    groups = group_by(runs, lambda run: (run.split_info.digest, len(run.fold_scores.get(key, ()))))
    for peers in groups.values():
        is_missing = np.isnan(np.array([run.fold_scores.get(key, ()) for run in peers]))
        is_incomplete = (is_missing & ~is_missing.all(axis=0)).any(axis=1)
        object_ids.update(map(id, compress(peers, is_incomplete)))
    return object_ids


def _iter_algorithm_entries(
    runs: Sequence[Run], score_key: str, extra_name_keys: Sequence[str]
) -> Iterator[Entry]:
    """Yield the entries of one algorithm's `runs`. Every name includes `extra_name_keys`."""
    keys = sorted(set().union(*(run.settings for run in runs)))
    if runs[0].has_standard_settings:
        varying_keys = _list_varying_keys(runs, (key for key in keys if not is_data_setting(key)))
        seeds = list(filter(is_seed, varying_keys))
        axes = [key for key in varying_keys if key not in seeds and not _is_from_preset(runs, key)]
    else:
        varying_keys = _list_varying_keys(runs, keys)
        seeds = list(filter(is_app_replicate, varying_keys))
        axes = _infer_app_axes(runs, varying_keys, seeds)
    name_keys = [
        key for key in runs[-1].explicit_keys if key.startswith("algorithm.") and not is_seed(key)
    ]
    if axes:  # a swept key is named even if only one of its values finished, as after a race
        name_keys = sorted({*axes, *(key for key in name_keys if key in runs[-1].swept_keys)})
    name_keys += extra_name_keys
    for config_runs in group_by(runs, lambda run: _get_values_key(run, axes)).values():
        for replicates in _group_replicates(config_runs, seeds):
            settings = replicates[0].settings
            name_values = {key: settings.get(key, UNSET) for key in name_keys}
            yield Entry(
                runs=replicates,
                name=format_name(runs[0].algorithm, name_values),
                axis_values={axis: settings.get(axis, UNSET) for axis in axes},
                score=compute_mean([run.metrics.get(score_key, math.nan) for run in replicates]),
            )


def _get_values_key(run: Run, keys: Sequence[str]) -> str:
    return repr([run.settings.get(key, UNSET) for key in keys])


def _list_varying_keys(runs: Sequence[Run], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len({repr(run.settings.get(key, UNSET)) for run in runs}) > 1]


def _is_from_preset(runs: Sequence[Run], key: str) -> bool:
    """Return whether `key` varies among `runs` only because the `preprocess` option does."""
    if not key.startswith("preprocess."):
        return False
    runs_by_preset = group_by(runs, lambda run: repr(run.settings.get("preprocess")))
    return not any(_list_varying_keys(peers, [key]) for peers in runs_by_preset.values())


def _infer_app_axes(
    runs: Sequence[Run], varying_keys: Sequence[str], seeds: Sequence[str]
) -> list[str]:
    """Return the `varying_keys`, other than `seeds`, that distinguish the jobs of `runs`.

    A key that others determine is not an axis, as `model.width` is determined by `model`.
    """

    def count_combinations(*keys: str) -> int:
        return len({_get_values_key(run, keys) for run in runs})

    swept_keys = dict.fromkeys(key for run in reversed(runs) for key in run.swept_keys)
    axes = [key for key in swept_keys if key in varying_keys and key not in seeds]
    explicit_keys = {key for run in runs for key in run.explicit_keys}
    candidates = [
        key
        for key in varying_keys
        if key not in (*seeds, *axes) and not all(_is_run_label(run, key, seeds) for run in runs)
    ]
    candidates.sort(key=lambda key: (key not in explicit_keys, count_combinations(key), len(key)))
    combination_count = count_combinations(*axes)
    for key in candidates:
        if (new_count := count_combinations(*axes, key)) > combination_count:
            axes.append(key)
            combination_count = new_count
    return axes


def _is_run_label(run: Run, key: str, seeds: Sequence[str]) -> bool:
    """Return whether `key` of a foreign `run` is a name or path made from `seeds` or a date."""
    value = run.settings.get(key)
    if not (isinstance(value, str) and run.is_foreign):
        return False
    numbers = re.findall(r"\d+", value)
    return bool(_DATE.search(value)) or any(str(run.settings.get(s)) in numbers for s in seeds)


def _group_replicates(runs: list[Run], seeds: Sequence[str]) -> list[tuple[Run, ...]]:
    """Group the `runs` of one model configuration into jobs, with one run per value of `seeds`.

    Of two runs with different settings for the same rows, the newer one counts. Two runs with
    equal settings are separate jobs: they differ in something else, such as an estimator object.
    """
    if len(runs) == 1:
        return [(runs[0],)]
    runs_by_seed = group_by(
        runs, lambda run: tuple(get_sort_key(run.settings.get(key, UNSET)) for key in seeds)
    )
    current_runs = [
        [run for run in reversed(peers) if run is peers[-1] or run.settings == peers[-1].settings]
        for _, peers in sorted(runs_by_seed.items())
    ]
    return [tuple(filter(None, job_runs)) for job_runs in zip_longest(*current_runs)]
