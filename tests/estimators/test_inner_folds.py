import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score, train_test_split

from harness.estimators.inner_folds import InnerCV, RowStructure

Y, GROUPS, TIME = np.random.default_rng(0).integers([2, 40, 25], size=(200, 3)).T
SEEDS = range(5)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
def test_split_without_time_validates_each_row_once(groups, seed):
    folds = InnerCV(RowStructure(groups=groups, strata=Y), seed).split()

    assert len(folds) == 5
    assert sorted(np.concatenate([validation for _, validation in folds])) == list(range(200))


@pytest.mark.parametrize("seed", SEEDS)
def test_split_with_groups_never_divides_group(seed):
    for train, validation in InnerCV(RowStructure(groups=GROUPS, strata=Y), seed).split():
        assert not np.isin(GROUPS[train], GROUPS[validation]).any()


@pytest.mark.parametrize("seed", SEEDS)
def test_split_with_groups_stratifies_rare_class(seed):
    y = (GROUPS < 5).astype(int)

    for _, validation in InnerCV(RowStructure(groups=GROUPS, strata=y), seed).split():
        assert y[validation].any()


def test_split_with_time_trains_on_earlier_rows():
    folds = InnerCV(RowStructure(time=TIME, strata=Y)).split()

    assert TIME[folds[0][1]].max() == TIME.max()
    assert all(TIME[train].max() < TIME[validation].min() for train, validation in folds)


def test_inner_cv_is_accepted_by_sklearn():
    cv = InnerCV(RowStructure(time=TIME, strata=Y))

    assert len(cross_val_score(LogisticRegression(), GROUPS[:, None], Y, cv=cv)) == 4


def test_holdout_of_exchangeable_rows_equals_sklearn():
    expected = train_test_split(np.arange(200), test_size=20, stratify=Y, random_state=3)[1]

    _, validation = InnerCV(RowStructure(strata=Y), 3).split_holdout(0.1, is_classification=True)

    np.testing.assert_array_equal(validation, expected)


def test_holdout_with_late_class_trains_on_class():
    y = np.append(Y[:-1], 2)
    cv = InnerCV(RowStructure(time=np.arange(200), strata=y))

    _, validation = cv.split_holdout(0.1, is_classification=True)

    assert validation.tolist() == list(range(180, 199))
