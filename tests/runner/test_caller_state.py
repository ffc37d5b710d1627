"""A sweep leaves the state of the calling process unchanged."""

import sys

import pytest

from tests.support.processes import start_script

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="forks")]


def run_script(directory, script):
    with start_script(directory, script) as process:
        stdout, output = process.communicate(timeout=120)
    assert process.returncode == 0, output
    return stdout.splitlines()[-1]


def test_sweep_preserves_process_state(project):
    script = """
        import gc, logging, os, signal, sys
        import harness

        def state():
            return {
                "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
                "switch interval": sys.getswitchinterval(),
                "handlers": [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)],
                "mask": signal.pthread_sigmask(signal.SIG_BLOCK, []),
                "path": (list(sys.path), os.getcwd(), sys.dont_write_bytecode),
                "root logger": (logging.root.level, list(logging.root.handlers)),
                "streams": (sys.stdin, sys.stdout, sys.stderr, sys.excepthook),
                **os.environ,
            }

        os.environ.update(KMP_DUPLICATE_LIB_OK="True", KMP_INIT_AT_FORK="FALSE")  # as scikit-learn
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # harness leaves this on, on purpose
        signal.signal(signal.SIGTERM, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        before = state()
        result = harness.run("dataset=diabetes", "algorithm=ridge", "artifacts=none", quiet=True)
        import numpy
        numpy.random.seed(1)
        harness.show(result.verdicts[0].best, rows=True)  # fits it again, for its plots
        after = state()
        changed = [key for key in before | after if before.get(key) != after.get(key)]
        print(changed, numpy.random.rand() == numpy.random.RandomState(1).rand())
    """
    assert run_script(project.directory, script) == "[] True"
