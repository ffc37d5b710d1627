"""Times each verb, algorithm, plot and file format on small and on awkwardly large input.

python -m benchmarks.wide [PART ...]
"""

import sys
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import harness
from benchmarks.timing import (
    HARNESS,
    create_work_directory,
    make_table,
    measure_process,
    print_header,
    print_row,
    time_call,
)
from harness.config.catalog import Catalog
from harness.inspection.plots import PLOT_NAMES, render_plots
from harness.jobs.tabular.evaluation import isolate_fit
from tests.support.jobs import fit_job


def make_high_cardinality_table() -> pd.DataFrame:
    table = make_table(200_000, 12)
    shops = np.random.default_rng(0).integers(50_000, size=len(table))
    return table.assign(shop=[f"shop {number}" for number in shops])


SHAPES: dict[str, Callable[[], pd.DataFrame]] = {
    "1,000 x 12": lambda: make_table(1000, 12),
    "100,000 x 50": lambda: make_table(100_000, 50),
    "1,000,000 x 50": lambda: make_table(1_000_000, 50),
    "2,000 x 5,000": lambda: make_table(2000, 5000),
    "200,000 rows, a category of 50,000": make_high_cardinality_table,
    "20,000 rows, 100 classes": lambda: make_table(20_000, 12, classes=100),
}
REGRESSORS = ("linear", "polynomial", "ridge", "lasso", "elastic_net")
DATA = ("--data", "t.parquet", "--target", "y", "dataset.task=classification")
VERBS = {
    "dry run": ("run", *DATA, "--dry-run"),
    "run": ("run", *DATA, "algorithm=logistic,dummy"),
    "compare --html": ("compare", "--html", "report.html"),
    "show": ("show", "t"),
    "predict": ("predict", "t", "t.parquet", "--out", "scored.csv"),
    "export --refit": ("export", "t", "--refit", "--out", "model"),
    "check": ("check", *DATA, "algorithm=logistic", "--update"),
    "kmeans": ("run", *DATA, "algorithm=kmeans", "algorithm.n_init=1", "name=k"),
}


def time_shapes(directory: Path) -> None:
    print_header("table", *VERBS, "table's size", "peak of `run`")
    for shape in SHAPES:
        table, shape_directory = SHAPES[shape](), directory / shape
        shape_directory.mkdir()
        table.to_parquet(shape_directory / "t.parquet")
        size = table.memory_usage(deep=True).sum()
        del table
        measurements = {
            v: measure_process(shape_directory, *HARNESS, *c, memory=v == "run")
            for v, c in VERBS.items()
        }
        times = (f"{each.seconds:.1f}" for each in measurements.values())
        print_row(
            shape, *times, f"{size / 1e6:,.0f} MB", f"{measurements['run'].all_bytes / 1e6:,.0f} MB"
        )


def time_python_api(directory: Path) -> None:
    """In a process that has made one call already, as in a notebook."""
    sweep, as_classes = "algorithm=logistic,dummy", "dataset.task=classification"
    verbs: dict[str, Callable[[dict[str, Any]], object]] = {
        "dry run": lambda data: harness.run(as_classes, **data, dry_run=True),
        "run": lambda data: harness.run(as_classes, sweep, **data),
        "compare, html": lambda data: harness.compare().html(),
        "show": lambda data: harness.show("default", data=data["data"], quiet=True),
        "predict": lambda data: harness.predict("default", data["data"], quiet=True),
        "export, refit": lambda data: harness.export(
            "default", refit=True, data=data["data"], quiet=True
        ),
        "check": lambda data: harness.check(as_classes, "algorithm=logistic", **data, update=True),
    }
    print_header("DataFrame", *verbs)
    for number, shape in enumerate([next(iter(SHAPES)), *SHAPES]):
        data = {"data": SHAPES[shape](), "target": "y", "quiet": True}
        (directory / str(number)).mkdir()
        with chdir(directory / str(number)):
            harness.run("algorithm=dummy", "name=warm", quiet=True)
            times = [time_call(verb, data) for verb in verbs.values()]
        if number:
            print_row(shape, *(f"{seconds:.1f}" for seconds in times))


def time_plots(directory: Path) -> None:
    """Each plot's longest time, on one thread, over the algorithms that have it."""
    sizes = {"1,000 x 12": (1000, 12), "20,000 x 50": (20_000, 50), "2,000 x 2,000": (2000, 2000)}
    slowest: dict[str, dict[str, tuple[float, str]]] = {name: {} for name in PLOT_NAMES}
    for size, shape in sizes.items():
        table = make_table(*shape)
        for name in (
            "logistic",
            "knn",
            "svm",
            "tree",
            "random_forest",
            "mlp",
            "kmeans",
            "pca",
            "ridge",
        ):
            with threadpool_limits(1), isolate_fit():
                model = fit_job(f"algorithm={name}", data=table, target=get_target_name(name))
                for plot, times in slowest.items():
                    start_time = time.perf_counter()
                    if render_plots(model, [plot])[0]:
                        timing = time.perf_counter() - start_time, name
                        times[size] = max(timing, times.get(size, timing))
    print_header("plot", *sizes)
    for plot, times in slowest.items():
        print_row(plot, *("{:.2f} ({})".format(*times[size]) for size in sizes))


def get_target_name(algorithm: str) -> str:
    return "x0" if algorithm in REGRESSORS else "y"


def time_formats(directory: Path) -> None:
    table = make_table(100_000, 20).round(4)
    head = "".join(f"@attribute {name} numeric\n" for name in table)
    rows = table.to_csv(index=False, header=False)
    writers: dict[str, Callable[[Path], object]] = {
        "t.csv": lambda f: table.to_csv(f, index=False),
        "t.csv.gz": lambda f: table.to_csv(f, index=False),
        "semicolons-utf16.csv": lambda f: table.to_csv(
            f, index=False, sep=";", decimal=",", encoding="utf-16"
        ),
        "spaces.data": lambda f: table.to_csv(f, index=False, sep=" "),
        "t.parquet": table.to_parquet,
        "t.jsonl": lambda f: table.to_json(f, orient="records", lines=True),
        "t.arff": lambda f: f.write_text(f"@relation t\n{head}@data\n{rows}"),
        "a-tenth.xlsx": lambda f: table[:10_000].to_excel(f, index=False),
    }
    print_header("100,000 x 20 as", "dry run")
    for name, write in writers.items():
        write(directory / name)
        read = measure_process(
            directory, *HARNESS, "run", "--data", name, "--target", "y", "--dry-run"
        )
        print_row(name, f"{read.seconds:.1f}")


def time_algorithms(directory: Path) -> None:
    """Through the Python API, with every plot that applies."""
    sizes = (1000, 10_000)
    print_header(
        "algorithm", *(f"{rows:,} x 20: {what}" for rows in sizes for what in ("sweep", "a fit"))
    )
    with chdir(directory):
        harness.run("plots=all", quiet=True)  # the imports and the store are not timed
        for name in sorted(set(Catalog.discover().list_options("algorithm")) - {"auto"}):
            cells = []
            for rows in sizes:
                table, start_time = make_table(rows, 20), time.perf_counter()
                target = get_target_name(name)
                sweep = (f"algorithm={name}", "plots=all", "split=holdout")
                (run,) = harness.run(*sweep, data=table, target=target, quiet=True).runs
                cells += [
                    f"{time.perf_counter() - start_time:.1f}",
                    f"{run.metrics['fit_seconds']:.2f}",
                ]
            print_row(name, *cells)


def time_studies(directory: Path) -> None:
    names = sorted(set(Catalog.discover().list_options("experiment")) - {"ci", "quickstart"})
    quickstart = measure_process(directory, *HARNESS, "run", "experiment=quickstart").seconds
    each = [
        measure_process(directory, *HARNESS, "run", f"experiment={name}").seconds for name in names
    ]
    print(
        f"quickstart: {quickstart:.1f} s; {len(names)} studies, a process each: {sum(each):.0f} s"
    )


PARTS: dict[str, Callable[..., None]] = {
    "shapes": time_shapes,
    "python": time_python_api,
    "plots": time_plots,
    "formats": time_formats,
    "algorithms": time_algorithms,
    "studies": time_studies,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with create_work_directory() as scratch:
            PARTS[part](scratch)
        print()
