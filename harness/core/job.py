"""A planned job and its specification."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from harness.core.artifact_policy import ArtifactPolicy
from harness.core.dataset import Task
from harness.core.schema import stored_as, stored_record


class Encoding(StrEnum):
    """How a table is converted to an estimator's input."""

    ONEHOT = "onehot"  # does not use the target
    DENSE = "dense"  # target encoding for text and high-cardinality columns
    SPARSE = "sparse"  # as DENSE, but with a column for each n-gram of text
    TREES = "trees"  # as DENSE, with the calendar components of dates
    NATIVE = "native"  # as TREES, with categories and missing values unchanged


class SelectionRule(StrEnum):
    """The values of the option `recommend`."""

    SIMPLEST = "simplest"  # within one standard error of the best
    BEST = "best"


@dataclass(frozen=True)
class Metric:
    """A ranking metric: built in, a scikit-learn scorer, or a custom function."""

    name: str
    greater_is_better: bool = True
    function: Callable[..., float] | None = None  # None if built in
    # The method whose output `function` scores, or "scorer" if it takes the estimator itself.
    response_method: str = "predict"
    digest: str | None = ""  # of the custom code; None if that cannot be hashed
    extra_metrics: tuple[str, ...] = ()  # built-in metrics that were requested in addition

    @property
    def sign(self) -> int:
        """+1 if larger is better, and otherwise -1."""
        return 1 if self.greater_is_better else -1


@dataclass(frozen=True)
class UserModule:
    """A snapshot of one of the user's modules, taken when the sweep was planned."""

    path: str
    source: bytes

    def get_package(self, name: str) -> str:
        """Return the package that relative imports start from, if this module is `name`."""
        return ".".join(self.get_relative_path(name).split("/")[:-1])

    def get_relative_path(self, name: str) -> str:
        """Return the path at which a copy of this module is importable as `name`."""
        suffix = "/__init__.py" if Path(self.path).stem == "__init__" else ".py"
        return name.replace(".", "/") + suffix


@dataclass(frozen=True, eq=False)
class Job[SpecT = Any]:
    """One planned job. `spec` holds what only its kind needs, and its type selects that kind."""

    name: str  # for display: "wine knn n_neighbors=7"
    dataset: str
    algorithm: str
    task: Task
    config: Mapping[str, Any]  # resolved and JSON-serializable, with secrets masked
    # The dataset, algorithm, preprocessing and split options, with dotted keys:
    # {"dataset": "wine", "algorithm": "knn", "algorithm.n_neighbors": 7, "split.folds": 5, ...}
    settings: Mapping[str, Any]
    swept_keys: tuple[str, ...]  # the settings that take several values in this sweep
    explicit_keys: tuple[str, ...]  # the settings that a grid, an experiment or the user specified
    identity: str
    fingerprint: str | None  # None if an input cannot be hashed; its run is then never reused
    fingerprint_inputs: Mapping[str, str]  # digests of data and code, and library versions
    data_key: str  # identifies its dataset and splits within the sweep
    spec: SpecT
    metric: Metric
    artifact_policy: ArtifactPolicy = field(default_factory=ArtifactPolicy)
    selection_rule: SelectionRule = SelectionRule.SIMPLEST
    is_trial: bool = False  # whether a search sampled its settings
    budget_seconds: float | None = None  # of its sweep
    grid_position: tuple[int, ...] = ()  # the index of its value on each axis, by parameter name
    complexity_rank: int = 100  # of its algorithm; lower is simpler, and 0 is the dummy
    # By setting: +1 if a larger value is more complex, -1 if it is simpler.
    complexity_directions: Mapping[str, int] = field(default_factory=dict)
    user_modules: Mapping[str, UserModule] = field(default_factory=dict)  # by name
    libraries: Mapping[str, str] = field(default_factory=dict)  # the versions its model requires

    def replace_spec(self, **changes: Any) -> Job[SpecT]:
        """Return a copy whose `spec` has the field values in `changes`."""
        spec: Any = self.spec
        return replace(self, spec=replace(spec, **changes))

    def replace_policy(self, **changes: Any) -> Job[SpecT]:
        """Return a copy whose `artifact_policy` has the field values in `changes`."""
        return replace(self, artifact_policy=replace(self.artifact_policy, **changes))


@dataclass(frozen=True, eq=False)
class TabularSpec:
    """The specification of a job that fits one estimator on a table."""

    estimator: Any  # unfitted
    preprocessing: Preprocessing
    threshold: float | str | None = None  # a probability, "tune" or "auto"
    # Replaces the default fit of `estimator` on a split. See `jobs.tabular.supervised.fit_fold`.
    fit_function: Callable[..., Any] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class EnsembleSpec(TabularSpec):
    """The specification of a job that blends other jobs."""

    members: tuple[Job[TabularSpec], ...] = ()
    blend: BlendMetadata | None = None  # set when the members have finished
    member_fits: Mapping[int, bytes] = field(default_factory=dict)  # pickled, by member index


@dataclass(frozen=True, eq=False)
class Preprocessing:
    key: str  # equal keys give equal output on equal rows
    encode: bool = True
    scale: str | None = "standard"  # "standard", "minmax" or None
    steps: tuple[tuple[str, Any], ...] = ()  # named, unfitted transformers
    encoding: Encoding = Encoding.ONEHOT
    spline_knots: int = 0
    log_target: bool = False
    encodes_integer_codes: bool = True  # whether to target-encode integers that look like codes


@stored_record
class MemberWeight:
    """The term of one member in a blend. `estimators.blend` defines the parameters."""

    member_index: int = stored_as("member")  # into `EnsembleSpec.members`
    weight: float = stored_as("weight")
    slope: float | None = stored_as("slope", default=None)
    offset: float = stored_as("offset", default=0.0)
    max_deviation: float | None = stored_as("reach", default=None)


@stored_record
class BlendWeights:
    """How a blend combines its members on one part."""

    rows_checksum: int = stored_as("rows")
    members: tuple[MemberWeight, ...] = stored_as("shares")
    power: float = stored_as("power", default=1.0)  # the exponent of the probabilities
    threshold: float | None = stored_as("threshold", default=None)


@stored_record
class BlendMetadata:
    member_names: tuple[str, ...] = stored_as("members")
    weights_by_part: tuple[BlendWeights, ...] = stored_as("mixes")

    @property
    def weights(self) -> dict[str, float]:
        """The nonzero weights of the final model by member name, largest first."""
        members = sorted(self.weights_by_part[-1].members, key=lambda member: -member.weight)
        return {self.member_names[m.member_index]: m.weight for m in members if m.weight}
