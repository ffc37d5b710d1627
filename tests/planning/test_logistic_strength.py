"""`logistic` takes its regularisation strength as `C` or as `alpha`."""

import pytest

from harness import InputError
from tests.support.jobs import evaluate_job, make_plan

LOGISTIC = ("dataset=wine", "algorithm=logistic")
HOLDOUT = ("split=holdout", "artifacts=none", "metric=log_loss")


def get_strengths(job):
    return {name: job.settings.get(f"algorithm.{name}") for name in ("C", "alpha")}


def test_alpha_scores_as_inverse_of_c():
    alpha_metrics = evaluate_job(*LOGISTIC, *HOLDOUT, "algorithm.alpha=4").metrics
    c_metrics = evaluate_job(*LOGISTIC, *HOLDOUT, "algorithm.C=0.25").metrics

    assert alpha_metrics["test_log_loss"] == pytest.approx(c_metrics["test_log_loss"])


def test_default_job_has_no_warning():
    assert not evaluate_job(*LOGISTIC, *HOLDOUT).warnings


def test_default_job_keeps_stored_settings():
    (job,) = make_plan(*LOGISTIC).jobs

    assert get_strengths(job) == {"C": 1.0, "alpha": None}


@pytest.mark.parametrize(
    "overrides",
    [
        ("algorithm.alpha=4",),
        ("algorithm.alpha=4", "grid=wide"),
        ("algorithm.C=2", "grid.logistic.alpha=4"),
    ],
)
def test_alpha_replaces_c_of_lower_precedence(overrides):
    (job,) = make_plan(*LOGISTIC, *overrides).jobs

    assert get_strengths(job) == {"C": None, "alpha": 4}


def test_alpha_replaces_optuna_range():
    sweep = make_plan(*LOGISTIC, "search=optuna", "algorithm.alpha=interval(0.1,10)").plan

    assert list(sweep.searches[0].axes) == ["alpha"]


def test_alpha_replaces_c_in_auto():
    sweep = make_plan("dataset=breast_cancer", "algorithm.alpha=4", "budget=60").plan
    candidates = [item for item in sweep.candidates if item.job.algorithm == "logistic"]

    assert {get_strengths(item.job)["C"] for item in candidates} == {None}
    assert not any(item.ranges for item in candidates)


def test_alpha_in_derived_file_replaces_default_c(tmp_path):
    (tmp_path / "algorithm").mkdir()
    (tmp_path / "algorithm/strong.yaml").write_text("defaults: [logistic, _self_]\nalpha: 4\n")

    (job,) = make_plan("algorithm=strong", config_dir=tmp_path).jobs

    assert get_strengths(job) == {"C": None, "alpha": 4}


def test_larger_alpha_is_simpler():
    (job,) = make_plan(*LOGISTIC, "algorithm.alpha=4").jobs

    assert job.complexity_directions["algorithm.alpha"] == -1


def test_alpha_with_c_raises():
    with pytest.raises(InputError) as error:
        make_plan(*LOGISTIC, "algorithm.alpha=4", "algorithm.C=2")

    assert error.value.code == "conflicting-parameters"
