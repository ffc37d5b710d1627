"""The default split respects subjects and duplicates, and shuffles independent rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.trap_tables import KINDS
from benchmarks.traps import get_triggered_rules
from harness.core.dataset import Role
from harness.data import load_dataset, make_splits
from harness.data.split_options import get_split_constraints
from tests.data.helpers import expect_input_error, get_role, index_findings, load_frame

KFOLD_CONFIG = {"_target_": "sklearn.model_selection.KFold"}


def load_and_split(frame, split_config=None, **config):
    split_config = split_config or {}
    dataset = load_dataset({"target": "y", **config}, frame, get_split_constraints(split_config))
    return dataset, make_splits(dataset, split_config)


def has_group_leak(groups, splits):
    groups = np.asarray(groups)
    return any(set(groups[split.train]) & set(groups[split.held_out]) for split in splits.parts)


def make_patients(patient_count, seed=0, noise=0.2):
    """Return five rows a patient, with a constant target and features that vary by `noise`."""
    random = np.random.default_rng(seed)
    means = random.normal(size=(patient_count, 6))
    y = means[:, 0] + random.normal(size=patient_count) > 0
    patients = np.arange(patient_count).repeat(5)
    frame = pd.DataFrame(means[patients] + random.normal(0, noise, (len(patients), 6)))
    return frame.add_prefix("x").assign(patient_id=[f"P{n}" for n in patients], y=y[patients])


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_generated_table_triggers_only_expected_rule(kind):
    make_table, expected_rule = KINDS[kind]

    for seed in range(4):
        dataset = load_frame(make_table(np.random.default_rng(seed)))
        assert set(get_triggered_rules(dataset)) == {expected_rule} - {None}


@pytest.mark.parametrize("kind", [kind for kind, (_, rule) in KINDS.items() if rule is None])
def test_independent_rows_get_shuffled_splits(kind):
    make_table, _ = KINDS[kind]
    frame = make_table(np.random.default_rng(0))
    dataset, splits = load_and_split(frame)
    warned_dataset, warned_splits = load_and_split(frame, groups="warn", time="warn")
    strata = dataset.y if dataset.classes else None
    _, test = train_test_split(
        np.arange(len(frame)), test_size=0.2, random_state=0, stratify=strata
    )

    np.testing.assert_array_equal(splits.final.held_out, test)
    assert dataset.digest == warned_dataset.digest
    assert splits.info == warned_splits.info


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "dropped_names"), [(0.2, []), (0, ["patient_id"])])
def test_grouping_removes_validation_bias(noise, dropped_names):
    frame = make_patients(300, 0, noise).drop(columns=dropped_names)
    new_frame = make_patients(1000, 1, noise)

    def compute_auc(model, rows):
        return roc_auc_score(rows.y, model.predict_proba(rows.filter(like="x"))[:, 1])

    def measure_bias(**config):
        biases = []
        for fold in load_and_split(frame, **config)[1].folds:
            train = frame.iloc[fold.train]
            model = KNeighborsClassifier().fit(train.filter(like="x"), train.y)
            biases.append(
                compute_auc(model, frame.iloc[fold.held_out]) - compute_auc(model, new_frame)
            )
        return np.mean(biases)

    assert abs(measure_bias()) < 0.07
    assert measure_bias(groups=None) > 0.2


def test_inferred_groups_equal_named_groups():
    inferred, inferred_splits = load_and_split(make_patients(60))
    named, named_splits = load_and_split(make_patients(60), groups="patient_id")

    assert inferred_splits.info == named_splits.info
    pd.testing.assert_frame_equal(inferred.features, named.features)


@pytest.mark.parametrize(
    ("key", "expected_role"), [("drop", Role.DROPPED), ("keep", Role.CATEGORY)]
)
def test_configured_key_still_groups_rows(key, expected_role):
    frame = make_patients(60)

    dataset, splits = load_and_split(frame, **{key: ["patient_id"]})

    assert get_role(dataset, "patient_id") is expected_role
    assert not has_group_leak(frame.patient_id, splits)


def test_incomplete_patient_id_outranks_visit_id():
    frame = make_patients(120).rename(columns={"patient_id": "visit_id"})
    frame["patient_id"] = (frame.index // 10).where(frame.index >= 10)

    dataset, splits = load_and_split(frame)

    assert get_triggered_rules(dataset) == {"split-by-group": "patient_id"}
    assert not has_group_leak(frame.patient_id.fillna(-frame.index.to_series() - 1), splits)


def test_duplicates_merge_subject_groups():
    frame = make_patients(80)
    frame = pd.concat([frame, frame[:50].assign(patient_id=frame.patient_id + "0000")])

    _, splits = load_and_split(frame)

    assert not has_group_leak(frame.patient_id, splits)
    assert not has_group_leak(frame.x0, splits)


@pytest.mark.parametrize("format_key", [int, "P{}".format])
def test_null_groups_makes_key_category(format_key):
    keys = [format_key(row // 5 * 7) for row in range(300)]

    dataset, splits = load_and_split(make_patients(60).assign(patient_id=keys), groups=None)

    assert get_role(dataset, "patient_id") is Role.CATEGORY
    assert dataset.groups is None
    assert has_group_leak(keys, splits)


@pytest.mark.parametrize("column_count", [3, 4, 6])
def test_equal_one_hot_rows_are_not_duplicates(column_count):
    labels = np.random.default_rng(0).choice(list("abcd"), (1000, column_count))
    frame = pd.get_dummies(pd.DataFrame(labels), dtype=int).assign(y=labels[:, 0] == "a")

    assert load_frame(frame).groups is None


def test_fractional_column_is_not_key():
    frame = make_patients(30).drop(columns="patient_id")
    frame["price.idx"] = frame.index % 25 + 90.125

    assert index_findings(*load_and_split(frame, groups="warn")) == {}


@pytest.fixture
def near_duplicates():
    """Three noisy copies of each row, indexed by the original row."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(150, 6))).add_prefix("x")
    frame["y"] = frame.x0 + 0.7 * frame.x1 + random.logistic(size=150) > 0
    frame = pd.concat([frame] * 3)
    frame.iloc[:, :6] += random.normal(0, 0.01, (450, 6))
    return frame.sample(frac=1, random_state=0)


def test_near_duplicates_stay_on_one_side(near_duplicates):
    _, splits = load_and_split(near_duplicates)

    assert not has_group_leak(near_duplicates.index, splits)


@pytest.mark.parametrize(("groups", "is_inflated"), [("auto", False), (None, True)])
def test_near_duplicates_inflate_only_ungrouped_score(near_duplicates, groups, is_inflated):
    dataset, splits = load_and_split(near_duplicates, groups=groups)
    split = splits.final
    X = dataset.features.to_numpy()
    model = KNeighborsClassifier(1).fit(X[split.train], dataset.y[split.train])

    score = roc_auc_score(dataset.y[split.held_out], model.predict(X[split.held_out]))

    assert (score > 0.85) == is_inflated


@pytest.mark.parametrize(
    "split_config",
    [{"method": "ordered"}, KFOLD_CONFIG, {"method": "holdout", "train_rows": [*range(0, 300, 2)]}],
)
def test_user_split_only_warns(split_config):
    frame = make_patients(60).sample(frac=1, random_state=0)
    _, expected_splits = load_and_split(frame, split_config, groups=None, time=None)

    dataset, splits = load_and_split(frame, split_config)

    assert splits.info == expected_splits.info
    assert set(index_findings(dataset, splits)) == {"id-column", "needs-groups"}


def test_user_kfold_ignores_inferred_groups():
    _, splits = load_and_split(make_patients(60).sample(frac=1, random_state=0), KFOLD_CONFIG)
    rows = np.sort(splits.final.train)
    _, expected_indices = next(KFold().split(rows))

    np.testing.assert_array_equal(splits.folds[0].held_out, rows[expected_indices])


def test_group_splitter_receives_inferred_groups():
    frame = make_patients(60)

    _, splits = load_and_split(frame, {"_target_": "sklearn.model_selection.GroupKFold"})

    assert not has_group_leak(frame.patient_id, splits)


def test_impossible_split_suggests_undoing_groups():
    with expect_input_error("cannot-split", r"To undo: dataset\.groups=null"):
        load_and_split(make_patients(20), {"folds": 18})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_name", "target", "expected_rules"),
    [
        ("winequality-red.csv", "quality", {"split-by-copies": 240}),
        ("penguins_raw.csv", "Species", {}),
        ("auto-mpg.data", "mpg", {}),
        ("day.csv", "cnt", {"split-by-time": "dteday", "leak": ["casual", "registered"]}),
    ],
)
def test_public_table_triggers_expected_rules(public_data, file_name, target, expected_rules):
    dataset = load_dataset({"path": public_data / file_name, "target": target})

    assert get_triggered_rules(dataset) == expected_rules


def make_single_key_frame(name, format_key):
    random = np.random.default_rng(0)
    keys = random.integers(40, size=400)
    return pd.DataFrame({name: map(format_key, keys), "y": keys % 7 + random.normal(size=400)})


@pytest.mark.parametrize(
    ("name", "groups"), [("store_id", "auto"), ("store_id", None), ("customer_id", None)]
)
@pytest.mark.parametrize("format_key", [int, "K{}".format])
def test_key_may_be_only_feature(name, groups, format_key):
    dataset, _ = load_and_split(make_single_key_frame(name, format_key), groups=groups)

    assert get_role(dataset, name) is Role.CATEGORY


@pytest.mark.parametrize("format_key", [int, "K{}".format])
def test_subject_as_only_column_raises(format_key):
    with expect_input_error("no-features"):
        load_frame(make_single_key_frame("customer_id", format_key))


@pytest.mark.parametrize("name", ["Item_Identifier", "StockCode", "UPC", "ordered_product"])
def test_product_code_is_category_not_groups(name):
    random = np.random.default_rng(0)
    items = random.permutation(np.repeat(np.arange(400), 5))
    frame = pd.DataFrame({name: [f"FD{item:03}" for item in items]})
    frame["weight"] = random.uniform(5, 20, 400)[items]
    frame["price"] = random.uniform(30, 260, 400)[items] + random.normal(size=2000)

    dataset = load_frame(frame.assign(y=10 * frame.price + random.normal(0, 600, 2000)))

    assert get_role(dataset, name) is Role.CATEGORY
    assert dataset.groups is None
