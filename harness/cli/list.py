"""`harness list`."""

import textwrap
from argparse import Namespace
from collections.abc import Mapping

from harness.cli.output import print_text
from harness.config.catalog import LISTABLE_GROUPS, Catalog, read_description
from harness.metrics.registry import METRICS
from harness.reporting import MAX_LINE_WIDTH


def main(options: Namespace) -> int:
    catalog = Catalog.discover(options.config_dir)
    if options.group is None:
        _print_rows({name: ", ".join(_describe_options(catalog, name)) for name in LISTABLE_GROUPS})
        print(
            "\n`harness list GROUP` describes each. Select with GROUP=A, or sweep with GROUP=A,B."
        )
    else:
        group = (
            options.group if options.group in LISTABLE_GROUPS else options.group.removesuffix("s")
        )
        _print_rows(_describe_options(catalog, group))
    return 0


def _describe_options(catalog: Catalog, group: str) -> dict[str, str]:
    paths = catalog.list_options(group)
    descriptions = {name: read_description(path) for name, path in paths.items()}
    if group == "metric":
        for name, info in METRICS.items():
            task = "binary classification" if info.is_binary_only else info.task
            descriptions.setdefault(name, f"For {task}. {info.description}")
    return descriptions


def _print_rows(rows: Mapping[str, str]) -> None:
    """Print the keys and the wrapped values of `rows` in two columns."""
    indent = " " * (max(map(len, rows), default=0) + 2)
    for label, text in rows.items():
        line = label.ljust(len(indent)) + text
        print_text(textwrap.fill(line, MAX_LINE_WIDTH, subsequent_indent=indent))
