"""Fit a job from a table and an estimator, without composing a config."""

from sklearn.base import is_classifier, is_regressor

from harness.core.dataset import Task
from harness.core.job import Job, Metric, Preprocessing, TabularSpec
from harness.data.loader import load_dataset
from harness.data.splitting.splits import make_full_data_splits, make_splits
from harness.jobs.tabular.evaluation import fit_final


def fit_estimator(
    estimator, table, *, split="none", scale="standard", encode=True, steps=(), **options
):
    """Fit `estimator` on `table`. `options` holds `metric` and `dataset` keys; target is "y"."""
    task = Task.CLUSTERING if hasattr(estimator, "fit_predict") else Task.DECOMPOSITION
    if is_classifier(estimator) or is_regressor(estimator):
        task = Task.CLASSIFICATION if is_classifier(estimator) else Task.REGRESSION
        options["task"] = task.value
    metric = options.pop("metric", Metric("r2" if task is Task.REGRESSION else "accuracy"))
    if table is not None and "y" in table:
        options.setdefault("target", "y")
    dataset = load_dataset(options, table)
    job = Job(
        name="job",
        dataset=dataset.name,
        algorithm="algorithm",
        task=task,
        config={},
        settings={"seed": 0},
        swept_keys=(),
        explicit_keys=(),
        identity="",
        fingerprint=None,
        fingerprint_inputs={},
        data_key="",
        spec=TabularSpec(estimator, Preprocessing("key", encode, scale, steps)),
        metric=metric,
    )
    splits = (
        make_splits(dataset, {"method": split})
        if task.is_supervised
        else make_full_data_splits(dataset)
    )
    return fit_final(job, dataset, splits)
