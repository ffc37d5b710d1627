"""The ask-and-tell interface of a search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from harness.core.job import Job
from harness.core.predictions import Predictions
from harness.core.run import DropDecision
from harness.jobs.tabular.fold_results import FoldResult


@dataclass(frozen=True, eq=False)
class FitRequest:
    """The next action for a job. By default: fit its missing parts, and log its run."""

    job: Job
    folds: Sequence[int] | None = None  # fit only these; if empty, report the stored results
    drop_decision: DropDecision | None = None  # log the job as dropped, with its finished folds
    known_results: Mapping[int, FoldResult] = field(default_factory=dict)  # they need no fit


@dataclass(frozen=True, eq=False)
class FitReport:
    """The state of a job after a request, whether this sweep or a previous one fitted it."""

    score: float  # of the ranking metric; NaN unless the job has finished
    has_ended: bool  # finished or failed
    load_predictions: Callable[[], Mapping[int, Predictions]] = dict  # held out, by fold
    drop_decision: DropDecision | None = None  # of a previous sweep
    part_seconds: float = 0.0
    predict_seconds: float = 0.0  # for 1,000 rows


class Search(ABC):
    """Selects the jobs and folds to fit. `ask` is called again once every request has a report."""

    data_key: str  # of its jobs
    is_eager = False  # if True, `ask` is called after each report, and an empty result is not final

    @abstractmethod
    def ask(self) -> Sequence[FitRequest]:
        """Return the next requests, at most one for each job. An empty result ends the search."""

    @abstractmethod
    def tell(self, job: Job, report: FitReport) -> None:
        """Receive the `report` for a request about `job`. A request to drop it has no report."""
