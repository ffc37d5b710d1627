"""`harness evaluate`."""

from argparse import Namespace

from harness.api.evaluate import evaluate
from harness.cli.output import print_result


def main(options: Namespace) -> int:
    result = evaluate(
        options.run,
        options.file,
        options.overrides,
        against=options.against,
        by=options.by or (),
        metric=options.metric,
        trained_on=options.data,
    )
    print_result(result, options.format)
    return result.exit_code
