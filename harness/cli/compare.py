"""`harness compare`."""

from argparse import Namespace
from pathlib import Path

from harness.api.compare import compare
from harness.cli.output import print_result
from harness.core.errors import InputError
from harness.inference.provenance import check_output_path
from harness.reporting.console import create_console
from harness.reporting.result import DocumentResult
from harness.utils.files import require_writable, write_file
from harness.utils.formatting import format_list


def main(options: Namespace) -> int:
    require_writable(options.html)
    check_output_path(options.html, options.name)
    if options.figures:
        require_writable(Path(options.figures, "figure.pdf"))
    _check_exclusive_options(options)
    if options.history:
        from harness.api.history import history

        _write_result(history(options.name, metric=options.metric, log=bool(options.html)), options)
        if not options.html:
            create_console(quiet=False).print("For the plot, add --html FILE.")
    elif options.other is not None:
        _write_result(compare(options.name, options.other, metric=options.metric), options)
    else:
        _compare_runs(options)
    return 0


def _check_exclusive_options(options: Namespace) -> None:
    """Reject `options` that combine `--history` or a second experiment with another mode."""
    is_set = {
        "--history": options.history,
        "a second experiment": options.other is not None,
        "--control": options.control,
        "--by": options.by,
        "--figures": options.figures,
    }
    names = [name for name, value in is_set.items() if value]
    if len(names) > 1 and (options.history or options.other is not None):
        message = f"{names[-1]} cannot be combined with {names[0]}."
        raise InputError(message, code="conflicting-options")


def _compare_runs(options: Namespace) -> None:
    comparison = compare(
        options.name,
        metric=options.metric,
        direction=options.direction,
        control=options.control,
        by=options.by or (),
        log=bool(options.html),
    )
    _write_result(comparison, options)
    console = create_console(quiet=False)
    if options.figures:
        if names := [path.name for path in comparison.save_figures(options.figures)]:
            console.print(f"Wrote {format_list(names)} in {options.figures}.")
        else:
            console.print("No figure applies to these runs: sweep a setting first.")
    if options.format == "table" and comparison.is_served:
        lines = [f"  {label}: {url}" for label, url in comparison.links.items()]
        console.print("\nIn the MLflow UI:", *lines, sep="\n", soft_wrap=True)
    elif options.format == "table":
        console.print("\nIn the MLflow UI: harness ui")


def _write_result(result: DocumentResult, options: Namespace) -> None:
    print_result(result, options.format)
    if options.html:
        write_file(options.html, result.html())
        create_console(quiet=False).print(f"Wrote {options.html}.")
