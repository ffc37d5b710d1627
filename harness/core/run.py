"""The result of a job, and its run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from harness.core.dataset import OUTER_FOLD_KEY, DataSource, Finding, SplitInfo, Task
from harness.core.job import BlendMetadata, SelectionRule
from harness.core.schema import stored_as, stored_record


class Status(StrEnum):
    FINISHED = "FINISHED"
    FAILED = "FAILED"
    DROPPED = "DROPPED"  # by a race or the budget; its MLflow status is FINISHED


@stored_record
class DropDecision:
    """The scores of a job and of the leader at the time when the job was dropped."""

    metric: str = stored_as("metric")
    fold_count: int = stored_as("folds")
    # If `fold_count` is 0: the size of the training subsample on which it was dropped.
    sample_row_count: int | None = stored_as("sample_rows")
    score: float = stored_as("score")
    leader_fingerprint: str | None = stored_as("leader")
    leader_name: str = stored_as("leader_name")
    leader_score: float = stored_as("leader_score")
    is_due_to_budget: bool = stored_as("for_time", default=False)


@stored_record
class ThresholdEffect:
    """The effect of threshold=auto on held-out rows."""

    rare_class: Any = stored_as("rare")
    default_recall: float = stored_as("found_before")  # at the default threshold
    recall: float = stored_as("found")
    false_positive_rate: float = stored_as("false_alarms")


@stored_record
class Miscalibration:
    """A mean probability on held-out rows that differs significantly from the observed rate."""

    mean_probability: float = stored_as("claimed")
    observed_rate: float = stored_as("actual")
    row_fraction: float = stored_as("share")  # 1, or that of the worst range of probabilities


@stored_record
class AppMetadata:
    """The metadata of a job that ran the user's app."""

    metric: str = stored_as("metric", default="objective")  # the default ranking metric
    steps: Mapping[str, Sequence[Any]] = stored_as("steps", default_factory=dict)  # (step, value)
    # The values of the settings that are interpolations.
    resolved_settings: Mapping[str, Any] = stored_as("resolved", default_factory=dict)
    # The files that its config refers to and that it modified.
    modified_keys: tuple[str, ...] = stored_as("written", default=())
    is_foreign: bool = stored_as("is_foreign", default=False)  # another program wrote the run


@dataclass(frozen=True)
class LoggedData:
    """The data that an app logged to MLflow in one job."""

    run_id: str  # the id that was visible to the app
    params: Mapping[str, str]
    tags: Mapping[str, str]
    metrics: Mapping[str, Sequence[tuple[int, int, float]]]  # (step, timestamp, value)


@stored_record
class RunMetadata:
    """The properties of a job's final model, other than its scores."""

    # By metric: the 95% confidence interval of the test score.
    intervals: Mapping[str, Sequence[float]] = stored_as("intervals", default_factory=dict)
    # By metric: the scores on the two halves of the test set, if there are no folds.
    half_test_scores: Mapping[str, Sequence[float]] = stored_as("halves", default_factory=dict)
    is_constant: bool = stored_as("constant", default=False)  # on the training rows
    # The smallest alpha at which a lasso or elastic net has only zero coefficients.
    alpha_max: float | None = stored_as("alpha_max", default=None)
    # By feature, for a small linear model.
    coefficients: Mapping[str, float] = stored_as("coefficients", default_factory=dict)
    # By key, such as "train_r2": the number of rows, if the score was estimated on a sample.
    sample_sizes: Mapping[str, int] = stored_as("sampled", default_factory=dict)
    # Whether its timings are a fraction of one fit that served several jobs.
    is_shared_fit: bool = stored_as("shared_fit", default=False)
    positive_class: Any = stored_as("positive", default=None)  # if there are two classes
    # 0.5 for probabilities, 0 for a model that has only decision values.
    default_threshold: float | None = stored_as("usual_threshold", default=None)
    threshold: float | None = stored_as("threshold", default=None)  # if it is not the default
    threshold_effect: ThresholdEffect | None = stored_as("moved_threshold", default=None)
    miscalibration: Miscalibration | None = stored_as("miscalibration", default=None)
    no_model_reason: str | None = stored_as("no_model", default=None)  # if none can be stored
    # The reasons why `ArtifactPolicy` omitted the model.
    is_model_too_large: bool = stored_as("large_model", default=False)
    holds_training_rows: bool = stored_as("holds_rows", default=False)
    # The name of the targets file, if the run stores held-out predictions.
    targets_file: str | None = stored_as("targets", default=None)
    drop_decision: DropDecision | None = stored_as("dropped", default=None)
    app: AppMetadata | None = stored_as("app", default=None)
    blend: BlendMetadata | None = stored_as("blend", default=None)
    # Once the model is explained: the most important columns, with the direction of each effect.
    top_features: Mapping[str, str] | None = stored_as("drivers", default=None)

    @property
    def effective_threshold(self) -> float | None:
        """The score from which the model predicts the positive class."""
        return self.default_threshold if self.threshold is None else self.threshold


@dataclass(frozen=True, eq=False)
class JobResult:
    """The output of evaluating a job."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    fold_scores: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # as in `Run`
    curves: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # "loss": by epoch
    metadata: RunMetadata = field(default_factory=RunMetadata)
    files: Mapping[str, bytes] = field(default_factory=dict)  # plots and fitted values, by path
    model: bytes | None = None
    warnings: tuple[str, ...] = ()  # "ConvergenceWarning: ..."
    error: str | None = None  # one line
    traceback: str = ""
    logged: LoggedData | None = None
    seconds: float = 0.0  # the total of its fits


@stored_record
class Run:
    """The record of a job in MLflow, and the only input of the analysis.

    A field without a comment has the meaning of the `Job` or `JobResult` field of that name.
    """

    run_id: str = stored_as("run_id", exclude=True)
    name: str = stored_as("name", exclude=True)
    status: Status = stored_as("status", exclude=True)
    timestamp_ms: int = stored_as("time")  # when it was logged, or last refreshed on reuse
    identity: str = stored_as("identity")
    dataset: str = stored_as("dataset")
    algorithm: str = stored_as("algorithm")
    task: Task = stored_as("task")
    settings: Mapping[str, Any] = stored_as("settings")
    swept_keys: tuple[str, ...] = stored_as("swept")  # later sweeps may add axes
    data_digest: str = stored_as("data_digest")  # `Dataset.digest`
    target: str | None = stored_as("target")  # `Dataset.target`
    split_info: SplitInfo = stored_as("protocol")  # `Splits.info`
    metric: str = stored_as("metric")  # the name of its sweep's ranking metric
    # As in MLflow: train_r2, val_r2, val_r2_std, test_r2, twcss, fit_seconds,
    # predict_seconds (for 1,000 rows), model_bytes (if a model was built)...
    metrics: Mapping[str, float] = stored_as("metrics", default_factory=dict, exclude=True)
    # By key, such as "train_r2" or "val_r2": the score on each fold.
    fold_scores: Mapping[str, tuple[float, ...]] = stored_as("folds", default_factory=dict)
    lower_is_better: tuple[str, ...] = stored_as("lower_is_better", default=())  # metric names
    # "min" or "max" by metric, as the user declared; None if harness defines the metrics.
    directions: Mapping[str, str] | None = stored_as("directions", default=None)
    metadata: RunMetadata = stored_as("facts", default=RunMetadata())
    findings: tuple[Finding, ...] = stored_as("findings", default=())  # about its data and splits
    warnings: tuple[str, ...] = stored_as("warnings", default=())
    error: str | None = stored_as("error", default=None)
    complexity_rank: float = stored_as("simplicity", default=100)
    complexity_directions: Mapping[str, int] = stored_as("complexity", default_factory=dict)
    explicit_keys: tuple[str, ...] = stored_as("chosen", default=())
    fingerprint: str | None = stored_as("fingerprint", default=None)
    fingerprint_inputs: Mapping[str, str] = stored_as("ingredients", default_factory=dict)
    metric_digest: str | None = stored_as("metric_digest", default="")  # `Metric.digest`
    plots: tuple[str, ...] = stored_as("plots", default=())  # as requested
    has_model: bool = stored_as("has_model", default=False)  # whether one is stored
    overrides: tuple[str, ...] = stored_as("overrides", default=())  # arguments of `harness run`
    # The state of the git repository. `is_dirty` means that tracked files differed from `commit`.
    commit: str | None = stored_as("commit", default=None)
    branch: str | None = stored_as("branch", default=None)
    is_dirty: bool = stored_as("dirty", default=False)
    # `Dataset.exact_digest`, which version 0.1 stored as `data_digest`.
    exact_digest: str = stored_as("exact_digest", default="")
    is_trial: bool = stored_as("is_trial", default=False)
    check_id: str | None = stored_as("check", default=None)  # equal within one `harness check`
    source: DataSource | None = stored_as(
        "source", default=None
    )  # None if `dataset` is unambiguous
    # Set by --replace: datasets that were last requested before this time are excluded.
    replaces_before_ms: int = stored_as("replaces", default=0)
    selection_rule: SelectionRule = stored_as("recommend", default=SelectionRule.SIMPLEST)
    budget_seconds: float | None = stored_as("budget", default=None)
    # The last sweep's budget, if no job on its rows except the dummy finished within it.
    expired_budget_seconds: float | None = stored_as("expired_budget", default=None)
    grid_position: tuple[int, ...] = stored_as("grid_place", default=())

    @property
    def outer_fold(self) -> int | None:
        """The index of its outer fold under split=nested; None if it used all rows."""
        fold = self.settings.get(OUTER_FOLD_KEY)
        return fold if isinstance(fold, int) else None

    # Capabilities. They are derived from stored fields, so runs of every release have them.

    @property
    def has_dataset(self) -> bool:
        """Whether harness loaded and split its rows, and so can fit, score and explain it again."""
        return self.task is not Task.APP and self.metadata.app is None

    @property
    def has_standard_settings(self) -> bool:
        """Whether its settings are harness's keys, such as `algorithm.*`, and not arbitrary."""
        return self.has_dataset

    @property
    def has_split_metrics(self) -> bool:
        """Whether it has `train_`, `val_` and `test_` scores. If not, seeds replace folds."""
        return self.has_dataset

    @property
    def step_curves(self) -> Mapping[str, Sequence[Sequence[float]]]:
        """The (step, value) points of each metric that it logged by step."""
        return self.metadata.app.steps if self.metadata.app else {}

    @property
    def member_weights(self) -> dict[str, float]:
        """The weight of each job that its model combines, by name. Empty for a single model."""
        return self.metadata.blend.weights if self.metadata.blend else {}

    @property
    def is_foreign(self) -> bool:
        """Whether another program wrote it, in which case all its settings are strings."""
        return self.metadata.app is not None and self.metadata.app.is_foreign

    @property
    def is_stopped_by_budget(self) -> bool:
        return (
            self.metadata.drop_decision is not None and self.metadata.drop_decision.is_due_to_budget
        )

    def has_plots(self, plots: Iterable[str]) -> bool:
        """Return whether all of `plots` were requested for its job."""
        return "all" in self.plots or set(plots) <= set(self.plots)

    @property
    def versions(self) -> dict[str, str]:
        """The versions of Python, harness and the libraries in `fingerprint_inputs`."""
        return {
            name: version
            for name, version in self.fingerprint_inputs.items()
            if name not in ("data", "splits") and ":" not in name
        }

    @property
    def params(self) -> Mapping[str, Any]:
        """Its settings, with an app's interpolations resolved."""
        app = self.metadata.app
        return {**self.settings, **app.resolved_settings} if app else self.settings
