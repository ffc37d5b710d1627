"""`harness.check`."""

# So that `inspect.signature` does not evaluate the names that are imported for types only.
from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.api.arguments import Overrides
from harness.runner.startup import prestart_workers
from harness.utils.files import require_writable, write_file

if TYPE_CHECKING:
    from harness.gate.report import CheckResult


def check(
    *overrides: Overrides,
    data: Any = None,
    target: Any = None,
    test: Any = None,
    suite: str | Path | None = None,
    estimators: Any = None,
    settings: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
    app: Any = None,
    config_name: str | None = None,
    baseline: str | Path | None = None,
    update: bool = False,
    markdown: str | Path | None = None,
    junit: str | Path | None = None,
    quiet: bool = False,
    **keys: Any,
) -> CheckResult:
    """Rerun a sweep, and compare each job with its baseline.

    Args:
        *overrides: Overrides in command-line syntax, such as `"experiment=nightly"`.
        data: The training data, as for `run`.
        target: The target column, as for `run`.
        test: A fixed test set, as for `run`.
        suite: The index file of a benchmark suite, as for `run`.
        estimators: scikit-learn estimators, as for `run`.
        settings: One literal value for each dotted config key, as for `run`.
        config_dir: A config directory that is searched before `./conf`.
        app: A Hydra app to sweep, as for `run`.
        config_name: The name of the app's primary config.
        baseline: The path of the baseline. The default is `experiments/baselines/NAME.json`.
        update: Write the baseline, unless a job fails or exceeds an absolute limit. The result
            lists the changes that this accepts.
        markdown: A path to write the result to, as a pull-request comment.
        junit: A path to write the result to, as a JUnit report.
        quiet: Suppress progress output and messages.
        **keys: Config keys with `__` for the dot, such as `check__tolerance`, as for `run`.

    Returns:
        The `outcomes` of the jobs. Its `exit_code` is 0 for a pass, 1 for a regression, and 3 if
        there is no baseline to compare with.

    Raises:
        InputError: If an argument, the config, the data or the baseline is invalid. An unknown
            metric or direction of an app is detected only after its jobs have run.
        StoreError: If the MLflow store fails during the sweep.
    """
    require_writable(markdown, junit)
    with prestart_workers(app):
        # The driver imports its libraries while the workers import theirs.
        from harness.api.check_sweep import run_check
        from harness.api.sweep_request import build_sweep_request

        arguments = build_sweep_request(
            app,
            overrides,
            keys,
            config_dir,
            config_name,
            data=data,
            target=target,
            test=test,
            suite=suite,
            estimators=estimators,
            settings=settings,
        )
        result = run_check(arguments, baseline, (markdown, junit), update=update, quiet=quiet)
    if markdown:
        write_file(markdown, result.markdown())
    if junit:
        write_file(junit, result.junit())
    return result
