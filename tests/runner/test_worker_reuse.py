"""In one Python process, a sweep's workers serve the next where that cannot change a result."""

import os
import sys

import pytest

import harness
from harness.executors import pool
from harness.jobs.tabular import PRELOAD
from tests.support.processes import is_alive, start_script, wait_until

pytestmark = pytest.mark.slow

SWEEP = ("dataset=wine", "algorithm=knn", "executor.workers=1", "artifacts=none")


def list_idle_pids():
    return {
        process.pid for run_record in pool._pools.values() for process in run_record.idle_workers
    }


@pytest.fixture
def first(project, monkeypatch):
    monkeypatch.setenv("PYTEST_CURRENT_TEST", "a test")  # as it will be during the test
    pool.close_idle_pools()
    result = harness.run(*SWEEP)
    assert len(list_idle_pids()) == 1
    return result


def test_next_sweep_reuses_worker(first):
    previous_pids = list_idle_pids()
    with pytest.raises(harness.InputError):
        harness.run("dataset=win")
    harness.run(*SWEEP, "preprocess=raw", "split.seed=1")
    repeated = harness.run(*SWEEP, force=True)
    assert list_idle_pids() == previous_pids
    assert repeated.ran == 1
    assert repeated.runs[0].fold_scores == first.runs[0].fold_scores


def test_environment_change_replaces_worker(first, project, monkeypatch):
    site = project.directory / "site-packages"
    site.mkdir()
    for change in (lambda: monkeypatch.setenv("A", "1"), lambda: monkeypatch.syspath_prepend(site)):
        (previous_pids,) = list_idle_pids()
        change()
        harness.run(*SWEEP, force=True)
        assert previous_pids not in list_idle_pids()
        assert not is_alive(previous_pids)
    os.utime(site, (0, 0))
    with pool.lease_pool(PRELOAD) as leased:
        assert leased.idle_workers == []


def test_worker_with_user_code_is_discarded(first, project):
    project.write_file(
        "mine.py", "from sklearn.naive_bayes import GaussianNB\nclass Mine(GaussianNB): ..."
    )
    harness.run("algorithm=mine.Mine", "executor.workers=1")
    assert not list_idle_pids()


def test_idle_worker_times_out(first, monkeypatch):
    (pid,) = list_idle_pids()
    monkeypatch.setattr(pool, "IDLE_TIMEOUT_SECONDS", 0.1)
    harness.run(*SWEEP)
    wait_until(lambda: not is_alive(pid))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_forked_driver_gets_separate_workers(project):
    script = f"""
        import multiprocessing, numpy, psutil, harness

        def sweep():
            assert harness.run(*{SWEEP}, force=True, quiet=True).verdicts

        sweep()
        child = multiprocessing.get_context("fork").Process(target=sweep)
        child.start()
        child.join()
        sweep()
        print(child.exitcode, *(worker.pid for worker in psutil.Process().children(True)))
    """
    with start_script(project.directory, script) as process:
        stdout, output = process.communicate(timeout=60)
    code, *workers = map(int, stdout.split())
    assert (code, output) == (0, "")
    assert workers
    wait_until(lambda: not any(map(is_alive, workers)))
