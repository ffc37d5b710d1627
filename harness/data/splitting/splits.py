"""Builds the folds and the final split of a data set from a `split` config."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from harness.core.dataset import Dataset, RanksOn, Split, SplitInfo, Splits
from harness.core.errors import InputError
from harness.data.split_options import SplitOptions
from harness.data.splitting.partition import Partitioner
from harness.data.splitting.split_audit import audit_splits

MIN_ROWS_TO_SUBSAMPLE = 10_000
SUBSAMPLE_FRACTION = 0.2


def make_full_data_splits(dataset: Dataset) -> Splits:
    """Return one split that trains on every row of `dataset`, as clustering and PCA do."""
    rows = np.arange(len(dataset.features))
    final = Split(rows, rows[:0], is_final=True)
    return Splits((), final, SplitInfo(RanksOn.ALL, _compute_digest(final), len(rows)))


def make_splits(dataset: Dataset, config: Mapping[str, Any]) -> Splits:
    """Split `dataset` as the `split` config `config` specifies, and audit the result."""
    options = SplitOptions.from_config(config)
    if not dataset.task.is_supervised:
        return make_full_data_splits(dataset)
    partitioner = Partitioner(dataset, options)
    try:
        final = partitioner.make_final_split()
        folds = partitioner.make_folds(final.train) if options.has_folds else ()
    except (ValueError, TypeError, IndexError) as error:
        steps = "".join(
            f" {finding.full_text}"
            for finding in dataset.findings
            if finding.code.startswith("split-by-")
        )
        raise InputError(
            f"Cannot split the {len(dataset.features):,} rows of {dataset.name}: "
            f"{str(error).rstrip('.')}. Change split.folds or split.test_size, or use "
            f"split=none.{steps}",
            code="cannot-split",
        ) from error
    findings = (*partitioner.findings, *audit_splits(dataset, folds, final))
    digest = _compute_digest(*folds, final)
    if options.train_size < 1:
        folds = tuple(_subsample(fold, dataset, options.train_size, options.seed) for fold in folds)
        final = _subsample(final, dataset, options.train_size, options.seed)

    ranks_on = RanksOn.TEST if len(final.held_out) else RanksOn.TRAIN
    info = SplitInfo(
        ranks_on=RanksOn.VAL if folds else ranks_on,
        digest=digest,
        train_row_count=len(final.train),
        test_row_count=len(final.held_out),
        fold_count=len(folds),
        fold_train_row_count=sum(len(fold.train) for fold in folds) / max(1, len(folds)),
        fold_val_row_count=sum(len(fold.held_out) for fold in folds) / max(1, len(folds)),
        is_exchangeable=len(folds) > 1 and partitioner.time is None,
    )
    return Splits(folds, replace(final, is_final=True), info, findings)


def add_subsampled_fold(splits: Splits, dataset: Dataset) -> Splits:
    """If `dataset` is large, add a subsample of the first fold of `splits`, where a race starts."""
    if not splits.folds or len(splits.folds[0].train) < MIN_ROWS_TO_SUBSAMPLE:
        return splits
    return replace(splits, sample=_subsample(splits.folds[0], dataset, SUBSAMPLE_FRACTION, seed=0))


def _compute_digest(*splits: Split) -> str:
    digest = hashlib.sha256()
    for split in splits:
        digest.update(np.r_[split.train, -1, split.held_out, -1].astype("<i8").tobytes())
    return digest.hexdigest()[:32]


def _subsample(split: Split, dataset: Dataset, fraction: float, seed: int) -> Split:
    """Keep `fraction` of each class's training rows. For one `seed`, the samples are nested."""
    priorities = np.random.RandomState(seed).rand(len(dataset.features))[split.train]
    strata = np.zeros(len(split.train), int)
    if dataset.y is not None and dataset.classes:
        strata = dataset.y[split.train]
    ranks = pd.Series(priorities).groupby(strata).rank("first").to_numpy()
    quotas = np.maximum(np.round(fraction * np.bincount(strata)), 1 if dataset.classes else 2)
    return Split(split.train[ranks <= quotas[strata]], split.held_out)
