"""The recommended model's error on a suite of tables, beside AutoGluon's and FLAML's.

python -m benchmarks.quality SUITE/index.csv --autogluon ENV/bin/python --flaml ENV/bin/python

Each tool gets 70% of a table as a file, with the task and the metric, and predicts the rest. The
tools run one after another on the same cores. A peer with no environment takes its errors from the
index. Each result is appended to --results at once, and what that file holds is not run again.
"""

import argparse
import json
import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

from benchmarks.timing import (
    HARNESS,
    PYTHON,
    create_work_directory,
    measure_process,
    print_header,
    print_row,
)

SCRIPT = Path(__file__).resolve().with_name("peers") / "automl.py"
METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}
# The peers keep no test rows, and take the rows to be independent.
PEER_PROTOCOL = ("split.test_size=0", "recommend=best", "dataset.groups=null", "dataset.time=null")
PEERS = {"autogluon": "AutoGluon", "flaml": "FLAML"}
COLOURS = {"harness": "#0072B2", "autogluon": "#D55E00", "flaml": "#009E73"}
PEER_SECONDS, BUDGET, DEFAULT = 60, 30, 0
RESULT = ("table", "tool", "budget", "error", "seconds", "predict_seconds", "about")


def run_tool(file: Path, task: str, target: str, tool: str, budget: int, python: str) -> dict:
    table = pd.read_csv(file)
    classes = None if task == "regression" else table[target]
    train, test = train_test_split(table, test_size=0.3, random_state=1, stratify=classes)
    with create_work_directory() as directory:
        train.to_csv(directory / "train.csv", index=False)
        test.drop(columns=target).to_csv(directory / "test.csv", index=False)
        candidate = run_harness(directory, task, target, budget) if tool == "harness" else {}
        measure_process(directory, python, SCRIPT, tool, task, target, budget)
        error = compute_error(task, test[target], pd.read_csv(directory / "predictions.csv"))
        return {"error": error, **json.loads((directory / "timings.json").read_text()), **candidate}


def run_harness(directory: Path, task: str, target: str, budget: int) -> dict:
    kind = "regression" if task == "regression" else "classification"
    settings = [f"dataset.task={kind}", f"metric={METRICS[task]}", *PEER_PROTOCOL]
    settings += [f"budget={budget}"] if budget else []
    measurement = measure_process(
        directory, *HARNESS, "run", "--data", "train.csv", "--target", target, *settings
    )
    measure_process(directory, *HARNESS, "export", "train", "--out", "model")
    recommendation = re.search(r"(?:Use|selected model is) (\w+)", measurement.output)
    return {"seconds": measurement.seconds, "about": recommendation[1] if recommendation else ""}


def compute_error(task: str, targets: pd.Series, predictions: pd.DataFrame) -> float:
    if task == "regression":
        return root_mean_squared_error(targets, predictions.iloc[:, 0])
    labels = sorted(predictions)
    targets, probabilities = targets.astype(str), predictions[labels].to_numpy()
    if task == "binary":
        return 1 - roc_auc_score(targets == labels[1], probabilities[:, 1])
    return log_loss(
        targets, probabilities / probabilities.sum(axis=1, keepdims=True), labels=labels
    )


def read_results(file: Path) -> pd.DataFrame:
    lines = file.read_text().splitlines() if file.exists() else []
    return pd.DataFrame(map(json.loads, lines), columns=RESULT)


def run_all(options: argparse.Namespace, index: pd.DataFrame) -> None:
    pythons = {"harness": PYTHON[0]} | {p: getattr(options, p) for p in PEERS}
    tool_budgets = [("harness", budget) for budget in options.budgets]
    tool_budgets += [
        (peer, time) for peer in PEERS if pythons[peer] for time in options.peer_seconds
    ]
    done = set(read_results(options.results)[list(RESULT[:3])].itertuples(index=False, name=None))
    for name, task, target in index[["task", "target"]].itertuples():
        file = next(options.index.parent.glob(f"{name}.*"))
        for tool, budget in (
            tool_budget for tool_budget in tool_budgets if (name, *tool_budget) not in done
        ):
            try:
                result = run_tool(file, task, target, tool, budget, Path(pythons[tool]).absolute())
            except SystemExit as failure:
                result = {"error": math.inf, "about": str(failure).strip().splitlines()[-1]}
            line = json.dumps({"table": name, "tool": tool, "budget": budget, **result})
            print(line, flush=True)
            with options.results.open("a") as stream:
                print(line, file=stream)


def pivot_by_tool(results: pd.DataFrame, index: pd.DataFrame, value: str) -> pd.DataFrame:
    """A row for each table, and a column for each tool and budget. A failure is infinite."""
    table = results.pivot(index="table", columns=["tool", "budget"], values=value)
    table = table.reindex(index.index).astype(float)
    for peer in (peer for peer in PEERS if (peer, PEER_SECONDS) not in table):
        table[peer, PEER_SECONDS] = index[peer].fillna(math.inf) if value == "error" else math.nan
    return table


def compute_mean_ratio(errors: pd.Series, reference: pd.Series) -> float:
    """The geometric mean, over the tables that both could fit."""
    ratios = errors / reference
    return math.exp(np.log(ratios[ratios.between(0, math.inf, "neither")]).mean())


def format_label(tool: str, budget: int) -> str:
    return f"{PEERS.get(tool, tool)}, {f'{budget} s' if budget else 'default'}"


def print_tables(results: pd.DataFrame, index: pd.DataFrame, excluded_tables: list[str]) -> None:
    errors, seconds, predicting = (pivot_by_tool(results, index, value) for value in RESULT[3:6])
    reference = errors["autogluon", PEER_SECONDS]
    print("\nEach error as a ratio to AutoGluon's (seconds; seconds for 10,000 predictions)\n")
    print_header(
        "table", "AutoGluon's error", *(format_label(*tool_budget) for tool_budget in errors)
    )
    for name, row in errors.iterrows():
        cells = (
            f"{error / reference[name]:.3f} ({time:.0f}; {predict:.2f})".replace(" (nan; nan)", "")
            for error, time, predict in zip(
                row, seconds.loc[name], predicting.loc[name], strict=True
            )
        )
        print_row(name, f"{reference[name]:.4g}", *cells)

    def format_comparison(candidate: pd.Series, peer: str) -> str:
        candidate, peer_errors = candidate.dropna(), errors[peer, PEER_SECONDS]
        wins = candidate < peer_errors[candidate.index]
        ratio = compute_mean_ratio(candidate.drop(excluded_tables, errors="ignore"), peer_errors)
        return f"Lower error on {wins.sum()} of {len(wins)} ({wins.mean():.0%}); {ratio:.3f} times"

    print()
    print_header("", "measured", "target")
    if (candidate := ("harness", BUDGET)) in errors:
        print_row(
            "`budget=30`, against AutoGluon",
            format_comparison(errors[candidate], "autogluon"),
            "70%; below 1",
        )
        print_row("The same, against FLAML", format_comparison(errors[candidate], "flaml"), "85%")
    if (candidate := ("harness", DEFAULT)) in errors:
        result = format_comparison(errors[candidate], "autogluon")
        result += f"; a median of {seconds[candidate].median():.1f} s"
        print_row("The default, against AutoGluon", result, "At most 1.03; 10 s")
    for candidate in (tool_budget for tool_budget in errors if tool_budget[0] == "harness"):
        speed = (predicting["autogluon", PEER_SECONDS] / predicting[candidate]).dropna()
        result = f"A median of {predicting[candidate].median():.2f} s"
        if len(speed):
            result += (
                f"; {speed.median():.1f} times as fast as AutoGluon (at least {speed.min():.1f})"
            )
        print_row(f"Predicting 10,000 rows: {format_label(*candidate)}", result, "2 times")
    print(f"\nMeans are geometric, and leave aside: {', '.join(excluded_tables) or 'nothing'}.")
    for peer, name in PEERS.items():
        ran = results[(results.tool == peer) & np.isfinite(results.error.astype(float))].about
        parts = sorted({part for about in ran for part in re.split("[:,] ", about)})
        print(f"{name}: {', '.join(parts) or 'not run; its errors are those of the index'}.")


def draw_figure(
    results: pd.DataFrame, index: pd.DataFrame, excluded_tables: list[str], file: Path
) -> None:
    from matplotlib.figure import Figure

    index = index.drop(excluded_tables, errors="ignore")
    errors, seconds = (pivot_by_tool(results, index, value) for value in ("error", "seconds"))
    reference = errors["autogluon", PEER_SECONDS]
    axes = Figure(figsize=(7, 4.2), layout="constrained").subplots()
    means = [compute_mean_ratio(errors[tool_budget], reference) for tool_budget in errors]
    limits = np.nanmin([0.9, *means]) - 0.05, np.nanmax([1.15, *means]) + 0.05
    for tool, colour in COLOURS.items():
        candidate = [tool_budget for tool_budget in errors if tool_budget[0] == tool]
        times = {
            tool_budget: seconds[tool_budget].fillna(tool_budget[1]) for tool_budget in candidate
        }
        points = sorted(
            (times[e].median(), compute_mean_ratio(errors[e], reference), e) for e in candidate
        )
        axes.plot([p[0] for p in points], [p[1] for p in points], "o-", color=colour, zorder=3)
        for time, ratio, tool_budget in points:
            axes.scatter(
                times[tool_budget], errors[tool_budget] / reference, 9, colour, alpha=0.3, lw=0
            )
            style = {"textcoords": "offset points", "color": colour, "ha": "center"}
            axes.annotate(format_label(*tool_budget), (time, ratio), (0, -16), **style)
    axes.axhline(1, color="grey", lw=0.6)
    axes.set(xlim=(0, None), ylim=limits, xlabel="seconds (median)")
    axes.set_ylabel("error, as a ratio to AutoGluon's at 60 s")
    axes.set_title("Geometric means; each faint point is a table, and some lie outside", size=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(file, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("index", type=Path, help="with name, task, target and perhaps each peer's error")
    for peer, name in PEERS.items():
        add(f"--{peer}", metavar="PYTHON", help=f"the interpreter of {name}'s environment")
    add("--only", nargs="+", metavar="TABLE", help="by default all; commas separate them too")
    add("--budgets", nargs="*", type=int, default=[DEFAULT, BUDGET], help="harness's; 0 for none")
    add("--peer-seconds", nargs="*", type=int, default=[PEER_SECONDS])
    add("--aside", nargs="*", default=[], metavar="TABLE", help="tables to leave out of the means")
    add("--results", type=Path, default=Path("quality.jsonl"))
    add("--figure", type=Path, default=Path("quality.png"))
    options = parser.parse_args()
    index = pd.read_csv(options.index, index_col="name")
    names = ",".join(options.only or index.index).split(",")
    if unknown := set(names) - set(index.index):
        parser.error(f"the index has no {', '.join(sorted(unknown))}")
    if missing_peers := [
        peer for peer in PEERS if not getattr(options, peer) and peer not in index
    ]:
        parser.error(
            f"the index has no errors for {missing_peers[0]}, so give --{missing_peers[0]}"
        )
    run_all(options, index := index.loc[names])
    results = read_results(options.results)
    print_tables(results, index, options.aside)
    draw_figure(results, index, options.aside, options.figure)


if __name__ == "__main__":
    main()
