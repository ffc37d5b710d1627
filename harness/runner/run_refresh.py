"""Updates reused runs, so that the experiment's name resolves to the latest sweep."""

from dataclasses import replace

from harness.analysis.selection import select_current_runs
from harness.core.job import Job
from harness.core.run import Run
from harness.tracking.store import Store, get_time_millis


def refresh_reused_runs(runs: dict[Job, Run], stored_runs: dict[str, Run], store: Store) -> bool:
    """Make this sweep's `runs` the current ones in `store`, and return whether any was updated.

    Selection follows the newest runs, so as few as possible get a new timestamp and this sweep's
    options. `runs` and `stored_runs`, which holds the whole experiment by id, are updated in place.
    """
    other_ids = stored_runs.keys() - {run.run_id for run in runs.values()}
    last_other_ms = max((stored_runs[run_id].timestamp_ms for run_id in other_ids), default=0)
    timestamp_ms = max(get_time_millis(), last_other_ms + 1)  # another machine's clock may be ahead
    refreshed_jobs = []

    def refresh_run(job: Job) -> None:
        runs[job] = replace(runs[job], timestamp_ms=timestamp_ms)
        stored_runs[runs[job].run_id] = runs[job]
        store.update_run(runs[job])
        refreshed_jobs.append(job)

    newest_jobs = {job.data_key: job for job in sorted(runs, key=lambda j: runs[j].timestamp_ms)}
    for job in newest_jobs.values():
        run = runs[job]
        stored_options = _get_sweep_options(stored_runs.get(run.run_id, run))
        if run.timestamp_ms <= last_other_ms or _get_sweep_options(run) != stored_options:
            refresh_run(job)
    if other_ids:
        selection = select_current_runs(list(stored_runs.values()))
        excluded_ids = {run.run_id for run, _ in selection.excluded}
        for job, run in runs.items():
            if run.run_id in excluded_ids and run.timestamp_ms <= last_other_ms:
                refresh_run(job)
    return bool(refreshed_jobs)


def _get_sweep_options(run: Run) -> tuple[object, ...]:
    return (
        run.swept_keys,
        run.metric,
        run.directions,
        run.overrides,
        run.source,
        run.replaces_before_ms,
        run.expired_budget_seconds,
    )
