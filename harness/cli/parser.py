"""The arguments of every verb. This module imports no library, so that `--help` starts fast."""

import argparse
import os
from collections.abc import Sequence
from typing import Any, NoReturn

from harness.config.catalog import LISTABLE_GROUPS, Catalog
from harness.core.errors import InputError, suggest_choice
from harness.reporting import FORMATS, sanitize_text

_EXAMPLES = """examples:
  harness run experiment=quickstart
  harness run dataset=iris,wine algorithm=knn,svm grid=quick name=first
  harness run --data churn.csv --target Churn
  harness run --data churn.csv --target Churn budget=30 recommend=best
  harness compare churn --html report.html
  harness predict churn new-customers.csv --out scored.csv
  harness evaluate churn last-month.csv --by Contract
  harness check experiment=ci"""

type Arguments = dict[str, dict[str, Any]]  # the keywords of `add_argument`, by name or flags


def _define_switch(help: str) -> dict[str, Any]:
    return {"action": "store_true", "help": help}


def _define_value(metavar: str | None, help: str, **keywords: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **keywords}


# The options that `run` and `check` have in common.
_SWEEP_OPTIONS: Arguments = {
    "--data": _define_value("FILE", "your own table; may be repeated", action="append"),
    "--target": _define_value(
        "COLUMN", "the column to predict; omit it for clustering", action="append"
    ),
    "--test": _define_value("FILE", "a held-out test set; one for each --data", action="append"),
    "--suite": _define_value("INDEX.csv", "a CSV that lists many tables and their targets"),
    "--config-dir": _define_value("DIR", "a config directory to search before ./conf"),
    "--app": _define_value(
        "SCRIPT",
        "your own Hydra app: train.py, a module or module:function. The overrides then apply to "
        "the app, and those for harness start with `harness.`",
    ),
    "--config-name": _define_value("NAME", "the app's primary config, instead of its default"),
}
_SWEEP_OVERRIDES = _define_value("KEY=VALUE", "a comma sweeps: dataset=iris,wine", nargs="*")
_READ_OVERRIDES = _define_value("dataset.KEY=VALUE", "how to read FILE", nargs="*")
_RUN = _define_value(
    "RUN",
    "a run id, an experiment's name for its recommended run, an exported directory, "
    "or models:/NAME/VERSION",
)
_FORMAT = _define_value(None, "default: table", choices=FORMATS, default="table")
_BY_SEGMENT = _define_value(
    "COLUMN", "also score each segment of this column; may be repeated", action="append"
)
_TRAINING_DATA = _define_value("FILE", "the run's table, if it has moved")
_REFIT = _define_switch("first refit the model on all rows")

# The description and the arguments of each verb. The module of the same name implements it.
_VERBS: dict[str, tuple[str, Arguments]] = {
    "run": (
        "run a sweep, reusing finished jobs, and recommend a model",
        {
            "overrides": _SWEEP_OVERRIDES,
            **_SWEEP_OPTIONS,
            "--dry-run": _define_switch("print the plan, and run nothing"),
            "--cfg": _define_value(
                None, "print each job's config, and run nothing", choices=["job"]
            ),
            "--force": _define_switch("rerun jobs that already have a run"),
            "--fail-fast": _define_switch("stop at the first job that fails"),
            "--replace": _define_switch("stop ranking the experiment's other datasets"),
            "--from": _define_value("RUN", "start from this run's config", dest="from_run"),
            "-m --multirun": _define_switch("has no effect: a comma always sweeps"),
        },
    ),
    "compare": (
        "rank an experiment's runs, and recommend a model",
        {
            "name": _define_value("NAME", "the experiment (default: the latest)", nargs="?"),
            "other": _define_value(
                "OTHER", "a second experiment, to compare job by job", nargs="?"
            ),
            "--control": _define_value(
                "ALGORITHM", "across datasets, test this algorithm against the others"
            ),
            "--by": _define_value(
                "KEY", "across datasets, compare a setting's values; A,B for two settings"
            ),
            "--figures": _define_value("DIR", "write each figure as a PDF"),
            "--metric": _define_value(None, "rank by this metric (see `harness list metric`)"),
            "--direction": _define_value(
                None, "minimise or maximise --metric, for your own app", choices=["min", "max"]
            ),
            "--format": _FORMAT,
            "--html": _define_value("FILE", "write the report, as one self-contained file"),
            "--history": _define_switch("show each job's score over commits"),
        },
    ),
    "show": (
        "print one run's config, metrics, fitted values and plots",
        {
            "run": _RUN,
            "--rows": _define_value("FILE", "write out-of-fold predictions or cluster labels"),
            "--by": _BY_SEGMENT,
            "--data": _TRAINING_DATA,
        },
    ),
    "predict": (
        "predict the rows of a new table with a run's model",
        {
            "run": _RUN,
            "file": _define_value("FILE", "the rows to predict"),
            "overrides": _READ_OVERRIDES,
            "--out": _define_value("FILE", "the output file (default: stdout)"),
            "--refit": _REFIT,
            "--data": _TRAINING_DATA,
        },
    ),
    "evaluate": (
        "score a model on new labelled rows, and fail if it is significantly worse",
        {
            "run": _RUN,
            "file": _define_value("FILE", "new rows, with their true target values"),
            "overrides": _READ_OVERRIDES,
            "--against": _define_value("RUN", "another model to compare with on the same rows"),
            "--metric": _define_value(
                None, "the deciding metric (default: the one that ranked the model)"
            ),
            "--format": _FORMAT,
            "--by": _BY_SEGMENT,
            "--data": _TRAINING_DATA,
        },
    ),
    "export": (
        "save a run's model to a directory, or to MLflow's model registry",
        {
            "run": _RUN,
            "--out": _define_value(
                "DIR", "a new directory for the model (default: named after the run)"
            ),
            "--refit": _REFIT,
            "--probabilities": _define_switch("make the served model return probabilities"),
            "--register": _define_value("NAME", "add the model to MLflow's model registry"),
            "--data": _TRAINING_DATA,
        },
    ),
    "check": (
        "the CI gate: refit, and fail if a score is worse than its baseline",
        {
            "overrides": _SWEEP_OVERRIDES,
            **_SWEEP_OPTIONS,
            "--baseline": _define_value("FILE", "default: experiments/baselines/NAME.json"),
            "--update": _define_switch("write the baseline"),
            "--markdown": _define_value("FILE", "write a pull-request comment"),
            "--junit": _define_value("FILE", "write a JUnit report"),
        },
    ),
    "gc": (
        "list or free the disk space used by superseded, failed and losing runs",
        {
            "name": _define_value("NAME", "the experiment (default: all)", nargs="?"),
            "--delete": _define_switch("delete their files; without it, nothing changes"),
        },
    ),
    "ui": (
        "serve the MLflow UI for this store, on 127.0.0.1",
        {"--port": _define_value(None, "default: 5000", type=int, default=5000)},
    ),
    "list": (
        "list the available datasets, algorithms, metrics and other options",
        {
            "group": _define_value("GROUP", ", ".join(LISTABLE_GROUPS), nargs="?"),
            "--config-dir": _define_value("DIR", "also list this directory's options"),
        },
    ),
    "init": ("write a starter project in the current directory", {}),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        text = sanitize_text(f"error: {message}. See `{self.prog} --help`.\n")
        self.exit(InputError.exit_code, text)


class _VersionAction(argparse.Action):
    """Like argparse's `version` action, but reads the package metadata only when it is used."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"harness {version('harness')}")
        parser.exit()


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    parser, verb_parsers = _build_parsers()
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(parser)
    if not arguments:
        parser.print_help()
        parser.exit(InputError.exit_code)
    verb, *rest = arguments
    if verb in verb_parsers:  # only a parser without subparsers allows flags between overrides
        return verb_parsers[verb].parse_intermixed_args(rest, argparse.Namespace(verb=verb))
    if not verb.startswith("-"):
        hint = (
            f"Did you mean `harness run {verb}`?" if "=" in verb else suggest_choice(verb, _VERBS)
        )
        parser.exit(
            InputError.exit_code, sanitize_text(f"error: There is no verb '{verb}'. {hint}\n")
        )
    return parser.parse_args(arguments)


def get_sweep_arguments(options: argparse.Namespace) -> dict[str, Any]:
    """Return the `options` that `harness.run` and `harness.check` have in common, as keywords."""
    names = (flag.removeprefix("--").replace("-", "_") for flag in _SWEEP_OPTIONS)
    return {name: getattr(options, name) for name in names}


def _build_parsers() -> tuple[argparse.ArgumentParser, dict[str, _Parser]]:
    """Return the main parser, and the parser of each verb."""
    parser = _Parser(
        prog="harness",
        description="From dataset x algorithm x hyperparameter grids to MLflow runs and an answer.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="show the version and exit"
    )
    subparsers = parser.add_subparsers(dest="verb", metavar="VERB", required=True)
    for verb, (description, arguments) in _VERBS.items():
        verb_parser = subparsers.add_parser(verb, help=description, description=description)
        for names, keywords in arguments.items():
            action = verb_parser.add_argument(*names.split(), **keywords)
            if keywords is _SWEEP_OVERRIDES:
                action.completer = _complete_override  # type: ignore[attr-defined]
    return parser, subparsers.choices


def _complete_override(prefix: str, **_: object) -> list[str]:
    group, separator, values = prefix.partition("=")
    if not separator:
        keys = (*LISTABLE_GROUPS, "name", "seed", "artifacts", "plots", "threshold")
        return [f"{key}=" for key in keys]
    if group not in LISTABLE_GROUPS:
        return []
    previous_values = values[: values.rfind(",") + 1]
    options = Catalog.discover().list_options(group)
    return [f"{group}={previous_values}{option}" for option in options]
