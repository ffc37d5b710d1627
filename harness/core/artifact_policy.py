"""Decides which artifacts a job produces and stores."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

LARGE_MODEL_BYTES = 50 * 10**6
MAX_COMPACT_CANDIDATE_BYTES = 10**6
MAX_COMPACT_BEST_BYTES = 25 * 10**6  # before compression


class ModelRank(Enum):
    """A job's rank in its experiment, as far as it is known when the job is fitted."""

    CANDIDATE = auto()  # a better job of the same algorithm may exist
    ALGORITHM_BEST = auto()  # the best job of its algorithm
    RECOMMENDED = auto()


@dataclass(frozen=True)
class ArtifactPolicy:
    """The artifacts of one job. The default stores a model of any size and no plots."""

    plots: tuple[str, ...] = ()  # plot names, "auto" or "all"
    stores_model: bool = True
    is_compact: bool = False  # artifacts=auto: lower size limits, and no training rows
    rank: ModelRank = ModelRank.ALGORITHM_BEST
    retains_fit: bool = False  # whether the worker returns the final fit to the driver

    @property
    def max_model_bytes(self) -> float:
        """The size above which the model is not stored."""
        if self.rank is not ModelRank.CANDIDATE:
            return math.inf
        if self.is_compact:
            return MAX_COMPACT_CANDIDATE_BYTES
        return LARGE_MODEL_BYTES

    @property
    def allows_training_rows(self) -> bool:
        """Whether stored artifacts may contain training rows."""
        return self.rank is ModelRank.RECOMMENDED or not self.is_compact

    def promote(self, rank: ModelRank, model_bytes: float, holds_rows: bool) -> ArtifactPolicy:
        """Return the policy for refitting a job that has reached `rank`.

        An algorithm's best job keeps a candidate's limits if its `model_bytes` exceed
        `MAX_COMPACT_BEST_BYTES`, or if `holds_rows` says that it contains training rows.
        """
        exceeds_limits = holds_rows or model_bytes > MAX_COMPACT_BEST_BYTES
        if self.is_compact and rank is ModelRank.ALGORITHM_BEST and exceeds_limits:
            rank = ModelRank.CANDIDATE
        return replace(self, stores_model=True, rank=rank, retains_fit=False)


NO_ARTIFACTS = ArtifactPolicy(stores_model=False)
