"""Plan blends: their members, and the config that lets a blend be planned again."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from harness.config.trees import compute_digest, set_value
from harness.core.job import EnsembleSpec, Job
from harness.jobs.ensemble.model_builder import fit_blend
from harness.jobs.tabular.planner import NO_PREPROCESSING, TabularPlanner
from harness.planning.job_templates import MEMBERS_KEY

MIN_MEMBER_COUNT = 2  # not counting the dummy
MEMBER_CONFIG_KEYS = ("algorithm", "preprocess")


class EnsemblePlanner(TabularPlanner):
    """Plans tabular jobs, and assigns them to the blends among them."""

    def is_tunable(self, job: Job) -> bool:
        return not _is_blend(job)

    def resolve_jobs(self) -> None:
        """Give each blend its members, or remove it if it can have too few."""
        splits_by_key = {data.key: data.splits for data in self.split_data.values()}
        for blend in list(filter(_is_blend, self.jobs.values())):
            members = list_eligible_members(blend, self.jobs.values())
            has_search = bool(list_eligible_members(blend, self.list_search_examples()))
            if len(splits_by_key[blend.data_key].folds) < 2:
                reason = "blend needs folds: use split=cv"
            elif not (has_search or has_enough_members(members)):
                reason = "blend needs two other jobs, as in algorithm=knn,svm,blend"
            else:
                self.jobs[blend.identity] = assign_members(blend, members)
                continue
            del self.jobs[blend.identity]
            if blend.identity in self.explicit_identities:
                self.skipped_counts[reason] += 1
        blended_keys = {job.data_key for job in self.jobs.values() if _is_blend(job)}
        for identity, job in self.jobs.items():
            if job.data_key in blended_keys:
                self.jobs[identity] = job.replace_policy(retains_fit=True)
        super().resolve_jobs()


def has_enough_members(members: Iterable[Job]) -> bool:
    return sum(bool(job.complexity_rank) for job in members) >= MIN_MEMBER_COUNT


def list_eligible_members(blend: Job, jobs: Iterable[Job]) -> list[Job]:
    """Return the `jobs` with the rows of `blend` and its value of each swept key, such as seed."""
    common_keys = [key for key in blend.swept_keys if not key.startswith("algorithm")]
    return [
        job
        for job in jobs
        if (job.data_key, job.task) == (blend.data_key, blend.task)
        and not _is_blend(job)
        and all(job.settings.get(key) == blend.settings.get(key) for key in common_keys)
        # A one-versus-one model has a decision value for each pair of classes.
        and not any(isinstance(value, str) and value == "ovo" for value in job.settings.values())
    ]


def assign_members(blend: Job[EnsembleSpec], members: Sequence[Job]) -> Job[EnsembleSpec]:
    """Return `blend` with `members`. Its identity stays, so a later blend replaces an earlier."""
    members = sorted(members, key=lambda job: (job.complexity_rank, job.identity))
    jobs = (*members, blend)
    inputs = {key: value for job in jobs for key, value in job.fingerprint_inputs.items()}
    inputs.pop("preprocess:encoding", None)
    inputs["blend:members"] = compute_digest([job.fingerprint for job in members])
    inputs["blend:metric"] = compute_digest([blend.metric.name, blend.metric.digest])
    is_hashable = all(job.fingerprint for job in members)
    return replace(
        blend.replace_spec(
            members=tuple(members), preprocessing=NO_PREPROCESSING, fit_function=fit_blend
        ),
        config=set_value(blend.config, MEMBERS_KEY, [_describe_member(job) for job in members]),
        fingerprint_inputs=inputs,
        fingerprint=compute_digest([blend.identity, inputs]) if is_hashable else None,
        user_modules={name: module for job in jobs for name, module in job.user_modules.items()},
        libraries={name: version for job in jobs for name, version in job.libraries.items()},
    )


def _is_blend(job: Job) -> bool:
    return isinstance(job.spec, EnsembleSpec)


def _describe_member(job: Job) -> dict[str, Any]:
    return {
        "options": {key: job.settings[key] for key in MEMBER_CONFIG_KEYS},
        "named": [k for k in job.explicit_keys if k.startswith(("algorithm.", "preprocess."))],
        **{key: job.config[key] for key in MEMBER_CONFIG_KEYS},
    }
