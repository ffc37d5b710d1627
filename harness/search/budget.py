"""The time limit of a sweep."""

import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

# Reserved for logging the last runs, weighting the blend, the analysis and the output.
CLOSING_SECONDS = 1.0
CLOSING_FRACTION = 0.02
MAX_EXTRA_CLOSING_SECONDS = 20.0
# A post-sweep step may plan to overrun by the first value, and is cancelled at the second.
GRACE_SECONDS = 0.7
MAX_OVERRUN_SECONDS = 2.0


@dataclass(eq=False)
class Budget:
    """A limit of `seconds`, from the `clock` time `start_time`. The default is unlimited."""

    seconds: float = math.inf
    start_time: float = 0.0
    clock: Callable[[], float] = time.monotonic
    reserved_seconds: dict[Hashable, float] = field(default_factory=dict)  # by search

    @property
    def remaining_seconds(self) -> float:
        return self.start_time + self.seconds - self.clock()

    @property
    def remaining_fit_seconds(self) -> float:
        closing = CLOSING_SECONDS + min(CLOSING_FRACTION * self.seconds, MAX_EXTRA_CLOSING_SECONDS)
        return self.remaining_seconds - closing - sum(self.reserved_seconds.values())

    def has_time_for(self, seconds: float) -> bool:
        """Return whether a post-sweep step may start fits that are estimated to take `seconds`."""
        return seconds <= max(self.remaining_seconds - CLOSING_SECONDS, 0) + GRACE_SECONDS

    def start_step_timer(self) -> Callable[[], bool]:
        """Return a predicate that becomes true when a step that starts now must be cancelled."""
        deadline = self.clock() + max(self.remaining_seconds, 0) + MAX_OVERRUN_SECONDS
        return lambda: self.clock() > deadline
