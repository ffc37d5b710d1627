import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import make_moons
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.svm import SVC

from harness.analysis.statistics import run_corrected_t_test
from harness.core.dataset import SplitInfo
from tests.support.runs import CV


@pytest.mark.slow
def test_t_test_matches_published_values():
    X, y = make_moons(100, noise=0.352, random_state=1)
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    kernels = [("rbf", 3), ("linear", 3), ("poly", 3), ("poly", 2)]
    rbf, *others = [
        cross_val_score(SVC(kernel=kernel, degree=degree), X, y, cv=folds, scoring="roc_auc")
        for kernel, degree in kernels
    ]
    t, p_value = run_corrected_t_test(rbf, others, SplitInfo("val", "", 100, 0, 100, 90, 10, True))
    assert t == pytest.approx([0.750, 1.657, 4.565], abs=5e-4)
    assert p_value[0] == pytest.approx(0.227, abs=5e-4)


def test_t_test_correction_uses_fold_count():
    better, worse = [0.9, 0.8, 0.85, 0.95, 0.7], [0.8, 0.82, 0.8, 0.9, 0.6]
    expected = stats.ttest_rel(better, worse).statistic / np.sqrt(1 + 5 * 80 / 320)
    assert run_corrected_t_test(better, worse, CV) == pytest.approx(
        (expected, stats.t.sf(expected, 4))
    )


@pytest.mark.parametrize(
    ("worse", "p_value"), [(0.75, 0.5), (0.75 - 1e-16, 0.5), (0.5, 0), (1.0, 1)]
)
def test_t_test_zero_variance(worse, p_value):
    assert run_corrected_t_test([0.75] * 5, [worse] * 5, CV)[1] == p_value
