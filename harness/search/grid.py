"""The exhaustive search."""

from collections.abc import Iterable, Sequence

from harness.core.job import Job
from harness.search.base import FitReport, FitRequest, Search


class GridSearch(Search):
    """Issues all of `requests` at once."""

    def __init__(self, requests: Iterable[FitRequest], data_key: str = "") -> None:
        self.data_key = data_key
        self._requests = iter(requests)

    def ask(self) -> Sequence[FitRequest]:
        return list(self._requests)

    def tell(self, job: Job, report: FitReport) -> None:
        pass
