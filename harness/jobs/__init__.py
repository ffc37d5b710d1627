"""Job kinds: how each kind of job is planned, divided into work items, and recorded."""

from pathlib import Path

from harness.jobs import app, tabular


def get_preload_modules(app_path: str | Path | None) -> tuple[str, ...]:
    """Return the modules that the workers import for a request with the option `app_path`.

    Unlike `registry.get_request_kind`, this can be called before NumPy is imported.
    """
    return tabular.PRELOAD if app_path is None else app.PRELOAD
