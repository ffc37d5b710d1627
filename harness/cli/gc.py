"""`harness gc`."""

import shlex
from argparse import Namespace

from harness.api.gc import gc
from harness.utils.console_logging import get_logger

logger = get_logger(__name__)


def main(options: Namespace) -> int:
    result = gc(options.name, delete=options.delete)
    print(result)
    if result.runs and not result.deleted:
        command = shlex.join(["harness", "gc", *filter(None, [options.name]), "--delete"])
        logger.info(
            f"Scores and recommended or registered models are kept. To free the space: {command}"
        )
    return 0
