"""`harness export`."""

import shlex
from argparse import Namespace

from harness.api.export import export
from harness.cli.output import print_text
from harness.utils.console_logging import get_logger

logger = get_logger(__name__)


def main(options: Namespace) -> int:
    exported = export(
        options.run,
        out=options.out,
        refit=options.refit,
        probabilities=options.probabilities,
        register=options.register,
        data=options.data,
    )
    print_text("\n".join(map(str, filter(None, (exported.folder, exported.uri)))), is_data=True)
    if exported.folder:
        directory = shlex.quote(str(exported.folder))
        logger.info(f"To serve it: mlflow models serve -m {directory} --env-manager local")
    return 0
