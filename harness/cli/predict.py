"""`harness predict`."""

from argparse import Namespace

from harness.api.predict import predict
from harness.cli.tables import check_table_path, write_table
from harness.inference.provenance import check_output_path
from harness.utils.files import require_distinct_file


def main(options: Namespace) -> int:
    check_table_path(options.out)
    require_distinct_file(options.out, [options.file, options.data], "the table being read")
    check_output_path(options.out, options.run)
    predictions = predict(
        options.run, options.file, options.overrides, refit=options.refit, trained_on=options.data
    )
    write_table(predictions, options.out)
    return 0
