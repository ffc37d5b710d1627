"""The specification of an app's job. Workers unpickle it, so it imports no planning code."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class AppSpec:
    number: int  # becomes `hydra.job.num`
    overrides: tuple[str, ...]  # all of them, in the order that Hydra would pass them
    group_overrides: tuple[str, ...]  # those that need a composition
    value_overrides: tuple[str, ...]  # the others
    base_config: bytes | None  # composed with `group_overrides`, and pickled
    config_digest: str | None  # of the resolved config; None if the code cannot be hashed
    # Each string in the config that may be a path, and the name under which it may be stored.
    stored_name_by_path: Mapping[str, str]
    directions: Mapping[str, str]  # as `AppOptions.directions`
    can_reuse_imports: bool  # false if a job may set variables that a library reads on import
