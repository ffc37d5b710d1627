"""The command line. Each verb's module calls the Python API and prints its result."""

import importlib
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from gc import freeze, set_threshold  # the submodule `gc` would shadow `import gc`

from harness.cli.output import open_streams
from harness.cli.parser import parse_arguments
from harness.core.errors import HarnessError
from harness.reporting import sanitize_text

INTERRUPTED_EXIT_CODE = 130


def console() -> int:
    """Run the `harness` console script, which may change process-wide state."""
    # The libraries allocate millions of objects that live until exit. Garbage collection over
    # them would take a quarter of the import time, and as long again at exit.
    set_threshold(100_000, 50, 100)
    open_streams()
    try:
        return main()
    finally:
        freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, by default `sys.argv[1:]`, and return its exit code."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            return _run_verb(parse_arguments(sys.argv[1:] if arguments is None else arguments))
        finally:
            sys.stdout.flush()
    except HarnessError as error:
        print(sanitize_text(f"error: {error}"), file=sys.stderr)
        return error.exit_code
    except BrokenPipeError:  # as in `harness compare | head`
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _run_verb(options: Namespace) -> int:
    try:
        return importlib.import_module(f"harness.cli.{options.verb}").main(options)
    except KeyboardInterrupt:
        if options.verb == "run":
            hint = "run the same command again"
            if options.force:
                hint += ", without --force,"
            print(f"Interrupted. Finished jobs are logged; {hint} to resume.", file=sys.stderr)
        return INTERRUPTED_EXIT_CODE
