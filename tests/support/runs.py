"""Run records built by hand, for testing analysis and reports without a store."""

import itertools
from dataclasses import replace

import numpy as np

from harness.core.dataset import RanksOn, SplitInfo, Task
from harness.core.run import Run, RunMetadata, Status

CV = SplitInfo(RanksOn.VAL, "cv", 400, 100, 5, 320.0, 80.0, is_exchangeable=True)
HOLDOUT = SplitInfo(RanksOn.TEST, "holdout", 80, 20)
ALL_ROWS = SplitInfo(RanksOn.ALL, "all", 300)
FOLD_OFFSETS = np.array([-0.02, -0.01, 0.0, 0.01, 0.02])
_timestamps = itertools.count(1)


def make_run(
    algorithm="knn", score=0.9, params=(), *, train=0.95, test=0.88, settings=(), extra=(), **fields
):
    """Return a finished run, newer than all previous ones. `score` is a mean, or one per fold."""
    timestamp_ms = next(_timestamps)
    fields = {"dataset": "wine", "metric": "accuracy", "split_info": CV} | fields
    metric = fields["metric"]
    ranks_on = fields["split_info"].ranks_on
    settings = {
        "dataset": fields["dataset"],
        "algorithm": algorithm,
        "preprocess": "standard",
        "seed": 0,
        **{f"algorithm.{key}": value for key, value in dict(params).items()},
        **dict(settings),
    }
    metrics = {"fit_seconds": 0.01, "predict_seconds": 0.001}
    fold_scores = {}
    if ranks_on == "val":
        scores = score + FOLD_OFFSETS if np.isscalar(score) else np.array(score)
        fold_scores[f"val_{metric}"] = tuple(scores.tolist())
        metrics |= {f"val_{metric}": float(scores.mean()), f"train_{metric}": train}
        metrics |= {f"val_{metric}_std": float(scores.std()), f"test_{metric}": test}
    elif ranks_on == "test":
        metrics |= {f"test_{metric}": score, f"train_{metric}": train}
    elif score is not None:
        metrics[metric if ranks_on == "all" else f"train_{metric}"] = score
    defaults = {
        "run_id": f"{timestamp_ms:032x}",
        "name": f"{fields['dataset']} {algorithm}",
        "status": Status.FINISHED,
        "timestamp_ms": timestamp_ms,
        "identity": repr(sorted(settings.items())),
        "algorithm": algorithm,
        "task": Task.CLASSIFICATION,
        "settings": settings,
        "swept_keys": (),
        "data_digest": fields["dataset"],
        "target": "y",
        "metrics": metrics | dict(extra),
        "fold_scores": fold_scores,
        "complexity_rank": 0 if algorithm == "dummy" else 100,
    }
    if isinstance(metadata := fields.get("metadata"), dict):
        fields["metadata"] = RunMetadata(**metadata)
    return Run(**defaults | fields)


def make_failed_run(*args, error="ValueError: no", **kwargs):
    run = make_run(*args, **kwargs)
    return replace(run, status=Status.FAILED, metrics={}, fold_scores={}, error=error)


def make_axis_runs(algorithm, name, values, scores, train_scores=None, direction=0, **fields):
    """Return a run of `algorithm` for each of the `values` of the parameter `name`."""
    complexity = {f"algorithm.{name}": direction} if direction else {}
    return [
        make_run(
            algorithm, score, {name: value}, train=train, complexity_directions=complexity, **fields
        )
        for value, score, train in zip(
            values, scores, train_scores or [0.95] * len(values), strict=True
        )
    ]


def make_kmeans_runs(twcss, total=None, silhouettes=(), **fields):
    """Return a run for each K of `twcss`."""
    total = total or twcss[1]
    return [
        make_run(
            "kmeans",
            None if k == 1 else dict(silhouettes).get(k, 1 / k),
            {"n_clusters": k},
            extra={"twcss": within, "pwcss": 100 * (1 - within / total)},
            **{"task": Task.CLUSTERING, "split_info": ALL_ROWS, "metric": "silhouette"}
            | {"lower_is_better": ("twcss",), **fields},
        )
        for k, within in twcss.items()
    ]


def list_findings(analysis, code):
    return [finding for finding in analysis.findings if finding.code == code]


def make_runs_for_all_figures(name="wine", label="uniform"):
    """Return runs that produce every kind of figure. `name` and `label` are user-provided text."""
    fields = {"dataset": name, "overrides": (f"dataset={name}",)}
    runs = [make_run("dummy", 0.4, train=0.4, test=0.4, **fields)]
    for k, score in {1: 0.82, 3: 0.9, 5: 0.93, 9: 0.91, 15: 0.8}.items():
        for weights, drop in {label: 0, "distance": 0.03}.items():
            runs += [
                make_run(
                    "knn",
                    score - drop - (400 - row_count) / 2000,
                    {"n_neighbors": k, "weights": weights},
                    train=1 - k / 100,
                    test=score - 0.02,
                    settings={"split.train_size": row_count},
                    split_info=replace(
                        CV, train_row_count=row_count, fold_train_row_count=0.8 * row_count
                    ),
                    complexity_directions={"algorithm.n_neighbors": -1},
                    extra={"fit_seconds": 0.1 / k, "model_bytes": 2000.0 * k},
                    metadata={"intervals": {"accuracy": [0.84, 0.96]}},
                    **fields,
                )
                for row_count in (100, 200, 400)
            ]
    for c, score in {0.01: 0.7, 0.1: 0.85, 1: 0.92}.items():
        metadata = {"coefficients": {label: c**0.3, "_hue": -(c**0.5)}}
        runs.append(make_run("logistic", score, {"C": c}, metadata=metadata, **fields))
    runs += make_kmeans_runs({1: 100, 2: 60, 3: 10, 4: 8, 5: 7}, **fields)
    runs += [
        make_run(
            algorithm,
            score - noise * loss,
            dataset="noisy",
            settings={"dataset.n_features": noise},
            swept_keys=("dataset.n_features",),
            data_digest=str(noise),
            timestamp_ms=10**9,
        )
        for noise in (2, 20, 200)
        for algorithm, score, loss in (("knn", 0.9, 0.002), ("logistic", 0.88, 0.0005))
    ]
    return [*runs, make_failed_run("svm", error=f"ValueError: {label}", **fields)]


# Demsar (2006), Table 6: the AUC of four versions of C4.5 on 14 datasets.
DEMSAR = {
    "C4.5": "763 599 954 628 882 936 661 583 775 1000 940 619 972 957",
    "m": "768 591 971 661 888 931 668 583 838 1000 962 666 981 978",
    "cf": "771 590 968 654 886 916 609 563 866 1000 965 614 975 946",
    "m+cf": "798 569 967 657 898 931 685 625 875 1000 962 669 975 970",
}


def make_demsar_runs(datasets=14):
    return [
        make_run(algorithm, test=int(auc) / 1000, dataset=f"set {i}")
        for algorithm, aucs in DEMSAR.items()
        for i, auc in enumerate(aucs.split()[:datasets])
    ]
