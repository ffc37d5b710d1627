"""`harness check`."""

import os
from argparse import Namespace
from pathlib import Path

from harness.api.check import check
from harness.cli.output import print_result
from harness.cli.parser import get_sweep_arguments
from harness.reporting.console import create_console


def main(options: Namespace) -> int:
    result = check(
        options.overrides,
        **get_sweep_arguments(options),
        baseline=options.baseline,
        update=options.update,
        markdown=options.markdown,
        junit=options.junit,
    )
    if summary_path := os.environ.get("GITHUB_STEP_SUMMARY"):
        _append_step_summary(summary_path, result.markdown())
    print_result(result)
    return result.exit_code


def _append_step_summary(path: str, text: str) -> None:
    """Append `text` to `path`. The user did not request this file, so an error only warns."""
    try:
        with Path(path).open("a", encoding="utf-8") as summary:
            summary.write(f"\n{text}")
    except OSError as error:
        message = f"Cannot write GITHUB_STEP_SUMMARY ({path}): {error.strerror}."
        create_console(quiet=False).print(message)
