"""Read the `hydra.sweeper` node of an app's config. No sweeper plugin is needed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from omegaconf import DictConfig, OmegaConf

from harness.config.schema import SearchOptions
from harness.core.errors import InputError
from harness.jobs.app.axes import AppAxis
from harness.jobs.app.options import AppOptions, parse_direction
from harness.jobs.app.scores import get_objective_name
from harness.metrics.name_inference import MAX, MIN, OBJECTIVE

DEFAULT_TRIAL_COUNT = 20  # as in Hydra's Optuna sweeper


@dataclass(frozen=True)
class SweeperConfig:
    params: Sequence[str]  # as overrides
    directions: Mapping[str, str]  # by the name of the returned objective
    trial_count: int | None  # None unless the Optuna sweeper is selected

    def apply_to(self, options: AppOptions, axes: Sequence[AppAxis]) -> AppOptions:
        """Return `options` with this config as its defaults.

        If the trials can cover every combination of `axes`, the sweep remains a grid.
        """
        sweep = options.sweep
        if self.trial_count is not None and not options.has_search:
            has_interval = any(axis.interval for axis in axes)
            if has_interval or math.prod(len(axis.values) for axis in axes) > self.trial_count:
                search = SearchOptions(trials=self.trial_count, ranges={})
                sweep = sweep.model_copy(update={"search": search})
        directions = {**self.directions, **options.directions}
        return options.model_copy(update={"sweep": sweep, "directions": directions})


def read_sweeper_config(config: DictConfig) -> SweeperConfig:
    """Return the search space, the directions and the trial count that `config` declares."""
    node = config.hydra.sweeper
    sweeper: Any = OmegaConf.to_container(node)
    params = [f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()]
    trial_count = None
    choice = config.hydra.runtime.choices.get("hydra/sweeper")
    if "optuna" in f"{choice} {sweeper.get('_target_')}":
        trial_count = OmegaConf.select(node, "n_trials", default=DEFAULT_TRIAL_COUNT)
        if type(trial_count) is not int or trial_count < 1:
            raise InputError(
                f"hydra.sweeper.n_trials must be a positive integer, got '{trial_count}'.",
                code="invalid-trial-count",
            )
    return SweeperConfig(params, _read_directions(node), trial_count)


def _read_directions(node: DictConfig) -> dict[str, str]:
    """Return the directions in the sweeper `node`, under Optuna's, Nevergrad's or Ax's key."""
    if (is_maximised := OmegaConf.select(node, "optim.maximize")) is not None:
        return {OBJECTIVE: MAX if is_maximised else MIN}
    if (is_minimised := OmegaConf.select(node, "ax_config.experiment.minimize")) is not None:
        return {OBJECTIVE: MIN if is_minimised else MAX}
    values = OmegaConf.select(node, "direction") or []
    if not isinstance(values, Sequence) or isinstance(values, str):
        values = [values]
    return {
        get_objective_name(index): parse_direction(value, "hydra.sweeper.direction")
        for index, value in enumerate(values)
    }
