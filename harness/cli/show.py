"""`harness show`."""

from argparse import Namespace

from harness.api.show import show
from harness.cli.output import print_result
from harness.cli.tables import check_table_path, write_table
from harness.inference.provenance import check_output_path
from harness.utils.files import require_distinct_file


def main(options: Namespace) -> int:
    check_table_path(options.rows)
    require_distinct_file(options.rows, [options.data], "the table being read")
    check_output_path(options.rows, options.run)
    view = show(options.run, rows=bool(options.rows), by=options.by or (), data=options.data)
    if view.rows is not None:
        write_table(view.rows, options.rows)
    print_result(view)
    return 0
