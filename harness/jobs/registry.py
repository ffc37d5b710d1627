"""The registry of job kinds."""

from typing import TYPE_CHECKING, Any

from harness.core.job import EnsembleSpec, Job, TabularSpec
from harness.estimators.blend import Blend
from harness.jobs.app.kind import AppKind
from harness.jobs.app.spec import AppSpec
from harness.jobs.base import JobKind
from harness.jobs.ensemble.kind import EnsembleKind
from harness.jobs.tabular.kind import TabularKind
from harness.planning.job_factory import create_spec

if TYPE_CHECKING:
    from harness.config.request import Request

JOB_KINDS: dict[type, JobKind[Any, Any]] = {
    TabularSpec: TabularKind(),
    EnsembleSpec: EnsembleKind(),
    AppSpec: AppKind(),
}
create_spec.register(Blend, EnsembleSpec)


def get_job_kind(job: Job) -> JobKind[Any, Any]:
    """Return the kind that is registered for the type of `job.spec`."""
    return JOB_KINDS[type(job.spec)]


def get_request_kind(request: Request) -> JobKind[Any, Any]:
    """Return the kind that plans `request`. The ensemble kind also plans tabular jobs."""
    return JOB_KINDS[AppSpec if request.app else EnsembleSpec]
