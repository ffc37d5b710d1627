"""Text, high-cardinality, calendar, spline and log-target encodings, from config to score."""

import pickle
import sys
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from harness.core.dataset import Role
from harness.core.errors import InputError
from harness.estimators.inner_folds import InnerCV, RowStructure
from harness.estimators.preprocessing import text
from harness.estimators.preprocessing.encoders import RowSubset
from harness.estimators.preprocessing.table import TableEncoder
from harness.estimators.preprocessing.target_encoder import TargetEncoder
from tests.support.jobs import evaluate_job, evaluate_jobs, fit_job, make_plan
from tests.support.mixed_table import INDEPENDENT, MIXED_TABLE, NOISE, ROW_COUNT

pytestmark = pytest.mark.slow

HOLDOUT = (*INDEPENDENT, "split=holdout", "split.test_size=0.4")


def make_arguments(y, *columns):
    """Return the sweep keywords for target `y` and `columns` of `MIXED_TABLE`, by default all."""
    return {"data": MIXED_TABLE[list(columns or MIXED_TABLE)].assign(y=y), "target": "y"}


def to_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.array(matrix, float)


def test_random_labels_score_chance_with_every_encoding():
    algorithms = "algorithm=knn,logistic,tree,lightgbm,xgboost,catboost,kernel_machine,mlp_ensemble"

    results = evaluate_jobs(
        algorithms, "preprocess.splines=4", *HOLDOUT, **make_arguments(NOISE > 0)
    )

    encodings = {job.spec.preprocessing.encoding for job in results}
    assert encodings == {"dense", "sparse", "trees", "native"}
    for job, result in results.items():
        assert abs(result.metrics["test_roc_auc"] - 0.5) < 0.09, job.name  # 3 standard errors


def test_supervised_encodings_do_not_leak_target():
    fit = fit_job("algorithm=lightgbm", *HOLDOUT, **make_arguments(NOISE))

    supervised = fit.matrix.filter(regex="target|score")
    assert {name.partition("=")[0] for name in supervised} == {"note", "town", "unit"}
    assert supervised.corrwith(pd.Series(NOISE[fit.split.train])).abs().max() < 0.15
    assert fit.estimator.n_trees_ < 40


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_count_encoding_does_not_reveal_fold(positive):
    """A count that varied by fold would leak the classes of the early stopping rows."""
    rng = np.random.default_rng(0)
    debt = np.where(rng.random(ROW_COUNT) < 0.6, 0, 1000 * rng.integers(1, 90, ROW_COUNT))
    signal = rng.normal(size=ROW_COUNT)
    y = np.where(signal + NOISE > 0.7, "bad", "good")
    table = pd.DataFrame({"debt": debt, "x": signal, "y": y})
    overrides = ("algorithm=lightgbm", "algorithm.refit=false", f"dataset.positive={positive}")

    fit = fit_job(*overrides, *INDEPENDENT, "split=none", data=table, target="y")

    assert fit.estimator.n_trees_ > 15
    assert np.ptp(fit.matrix[debt == 0, fit.feature_names.index("debt=(count)")]) == 0


@pytest.fixture(scope="module")
def pair_table():
    """Each of 70 managers has 4 of 70 resources, and `office` duplicates `manager`.

    The target `y` is a random function of the pair. `random_y` is independent of it.
    """
    rng = np.random.default_rng(0)
    manager = rng.integers(70, size=3000)
    slot = rng.integers(4, size=3000)
    resource = rng.integers(70, size=(70, 4))[manager, slot]
    table = pd.DataFrame({"manager": manager, "office": manager, "resource": resource})
    y = (rng.random((70, 70)) < 0.5)[manager, resource]
    return table.map("k{}".format).assign(y=y, random_y=rng.random(3000) < 0.5)


def test_pair_encoding_learns_interaction(pair_table):
    arguments = {"data": pair_table.drop(columns="random_y"), "target": "y"}

    with_pairs = evaluate_job("algorithm=logistic", *HOLDOUT, **arguments)
    one_hot = evaluate_job("algorithm=logistic", "preprocess=standard", *HOLDOUT, **arguments)

    assert with_pairs.metrics["test_roc_auc"] > 0.97
    assert one_hot.metrics["test_roc_auc"] < 0.95


def test_pair_encoding_does_not_leak_target(pair_table):
    table = pair_table.drop(columns="y")

    result = evaluate_job("algorithm=logistic", *HOLDOUT, data=table, target="random_y")

    assert result.metrics["test_roc_auc"] == pytest.approx(0.5, abs=0.05)
    assert result.metrics["train_roc_auc"] < 0.58


@pytest.fixture(scope="module")
def pair_fit(pair_table):
    table = pair_table.drop(columns="random_y")
    return fit_job("algorithm=logistic", *HOLDOUT, data=table, target="y")


def test_pair_encoding_skips_redundant_pair(pair_fit):
    pairs = {name.partition("=")[0] for name in pair_fit.feature_names if "&" in name}

    assert pairs == {"manager & resource", "office & resource"}


def test_pair_encoding_ignores_letter_case(pair_table, pair_fit):
    _, encoder = pair_fit.prepared.steps[0]
    rows = pair_table.iloc[:50, :3]

    np.testing.assert_array_equal(encoder.transform(rows.map(str.upper)), encoder.transform(rows))


def test_refit_final_applies_only_to_final_model():
    overrides = ("algorithm=lightgbm", "grid.lightgbm.refit=true,false,final", "split.folds=2")
    arguments = make_arguments(MIXED_TABLE["size"].fillna(0) + NOISE, "size")

    results = evaluate_jobs(*overrides, *INDEPENDENT, **arguments)

    always, never, final = (result.metrics for result in results.values())
    assert final["val_r2"] == never["val_r2"]
    assert final["val_r2"] != always["val_r2"]
    assert final["test_r2"] == always["test_r2"]
    assert final["test_r2"] != never["test_r2"]


def test_held_out_rows_do_not_affect_model():
    expected = fit_job("algorithm=lightgbm", *HOLDOUT, **make_arguments(NOISE))
    table = MIXED_TABLE.assign(y=NOISE)
    table.loc[expected.split.held_out, ["note", "y"]] = ["words that are quite new", 9.0]

    actual = fit_job("algorithm=lightgbm", *HOLDOUT, "dataset.text=[note]", data=table, target="y")

    pd.testing.assert_frame_equal(actual.matrix, expected.matrix)
    assert actual.estimator.n_trees_ == expected.estimator.n_trees_


LEVEL_CODES = np.repeat(np.arange(100), 12)
LEVEL_TARGETS = NOISE[LEVEL_CODES]


def encode_levels(y, **structure):
    table = pd.DataFrame({"k": pd.Categorical(LEVEL_CODES.astype(str))})
    encoder = TableEncoder([{"name": "k", "role": "category"}], None, [TargetEncoder(["k"])])
    return encoder.fit_transform(table, y, cv=InnerCV(RowStructure(strata=y, **structure)))


def test_target_encoding_follows_level_means():
    assert np.corrcoef(encode_levels(LEVEL_TARGETS)[:, 1], LEVEL_TARGETS)[0, 1] > 0.9


def test_target_encoding_excludes_same_group():
    assert not encode_levels(LEVEL_TARGETS, groups=LEVEL_CODES).any()


def test_target_encoding_excludes_future_rows():
    time = np.arange(1200) % 4

    expected = encode_levels(LEVEL_TARGETS, time=time)
    actual = encode_levels(np.where(time >= 2, 50.0, LEVEL_TARGETS), time=time)

    np.testing.assert_allclose(actual[time <= 2], expected[time <= 2], atol=1e-12)


@pytest.mark.parametrize("algorithm", ["logistic", "tree", "lightgbm"])
def test_text_only_model_predicts_raw_rows(algorithm):
    word = MIXED_TABLE["note"][0].split()[0]
    arguments = make_arguments(MIXED_TABLE["note"].str.contains(word), "note")
    new_rows = pd.DataFrame({"note": [f"{word} {word} x", None, "nothing known here"]})

    result = evaluate_job(f"algorithm={algorithm}", "artifacts=all", *HOLDOUT, **arguments)

    assert result.metrics["test_roc_auc"] > 0.97
    assert pickle.loads(result.model).predict(new_rows).tolist() == [True, False, False]


@pytest.mark.parametrize("algorithm", ["ridge", "tree", "lightgbm"])
def test_cached_transform_equals_uncached(algorithm):
    fit = fit_job(f"algorithm={algorithm}", *HOLDOUT, **make_arguments(NOISE))
    rows = fit.dataset.features.take(fit.split.held_out)
    _, encoder = fit.prepared.steps[0]
    entry_count = len(fit.prepared.memo)
    expected = encoder.transform(rows)

    with patch.object(text, "_count_ngrams", side_effect=AssertionError("cache miss")):
        assert fit.transform(rows).shape == expected.shape

    assert len(fit.prepared.memo) == entry_count
    assert sparse.issparse(expected) == (algorithm == "ridge")
    np.testing.assert_array_equal(to_dense(fit.prepared.held_out), to_dense(expected))


def test_word_tfidf_equals_sklearn():
    rows = RowSubset(MIXED_TABLE, np.arange(200))
    reference = TfidfVectorizer(ngram_range=(1, 2), min_df=5, sublinear_tf=True)
    expected = reference.fit_transform(MIXED_TABLE["note"][:200]).toarray()

    matrix, codes = text.Vocabulary(rows, "note").transform(rows)

    np.testing.assert_allclose(matrix[codes, : expected.shape[1]].toarray(), expected)


def test_character_ngrams_equal_sklearn():
    texts = [*MIXED_TABLE["note"][:50], "Çà  et\tlà, a\nÀ", "", " ", "x x x", "東京 タワー!"]
    reference = CountVectorizer(analyzer="char_wb", ngram_range=(2, 4), strip_accents="unicode")
    expected = reference.fit_transform(texts).toarray()

    counts, _ = text._count_ngrams(pd.Index(texts), "letters", reference.get_feature_names_out())

    np.testing.assert_array_equal(counts.toarray(), expected)


def load_text_dataset(notes, *overrides):
    references = [f"A-{number}x" for number in range(ROW_COUNT)]
    table = MIXED_TABLE[["note", "colour"]].assign(note=notes, y=NOISE, ref=references)
    (data,) = make_plan("algorithm=ridge", *overrides, data=table, target="y").split_data.values()
    return data.dataset


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ((), [Role.TEXT, Role.CATEGORY, Role.ID]),
        (
            ("dataset.text=[ref]", "dataset.categorical=[note]"),
            [Role.CATEGORY, Role.CATEGORY, Role.TEXT],
        ),
    ],
)
def test_text_role_is_inferred_or_specified(overrides, expected):
    dataset = load_text_dataset(MIXED_TABLE["note"], *overrides)

    assert [column.role for column in dataset.columns if column.name != "y"] == expected


def test_text_case_variants_are_not_reported():
    dataset = load_text_dataset([*MIXED_TABLE["note"][:-1], MIXED_TABLE["note"][0].upper()])

    assert not any("'note'" in note for note in dataset.notes)


def test_booster_without_library_is_rejected(workspace, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)

    with pytest.raises(InputError, match=r'pip install "\.\[boosters\]"'):
        make_plan("algorithm=lightgbm")


def test_auto_without_library_substitutes_booster(workspace, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    workspace.write_file(
        "conf/algorithm/auto.yaml", "_line_up_: {classification: [lightgbm, tree]}"
    )

    sweep_plan = make_plan()

    assert [job.algorithm for job in sweep_plan.jobs] == ["gradient_boosting", "tree"]
    assert "gradient_boosting instead of lightgbm" in sweep_plan.plan.notes[0]


HOURLY_TARGET = MIXED_TABLE["when"].dt.hour.isin([8, 17]) + NOISE / 20


def test_tree_learns_hour_of_day():
    result = evaluate_job("algorithm=tree", *HOLDOUT, **make_arguments(HOURLY_TARGET, "when"))

    assert result.metrics["test_r2"] > 0.9


def test_splines_let_ridge_learn_curves():
    arguments = make_arguments(
        HOURLY_TARGET + np.cos(2 * MIXED_TABLE["size"].fillna(0)), "when", "size"
    )

    linear = evaluate_job("algorithm=ridge", *HOLDOUT, **arguments)
    spline = evaluate_job("algorithm=ridge", "preprocess.splines=6", *HOLDOUT, **arguments)

    assert linear.metrics["test_r2"] < 0.3
    assert spline.metrics["test_r2"] > 0.9


def test_explicit_preprocess_overrides_algorithm_encoding():
    overrides = ("algorithm=ridge,tree", *INDEPENDENT)
    arguments = make_arguments(NOISE, "town", "when")

    default_jobs = make_plan(*overrides, **arguments).jobs
    explicit_jobs = make_plan(*overrides, "preprocess=standard", **arguments).jobs

    assert [job.spec.preprocessing.encoding for job in default_jobs] == ["sparse", "trees"]
    assert [job.spec.preprocessing.encoding for job in explicit_jobs] == ["onehot", "onehot"]
    assert default_jobs[0].settings == explicit_jobs[0].settings
    assert default_jobs[0].fingerprint != explicit_jobs[0].fingerprint


def test_simple_table_has_one_preprocessing_key():
    arguments = make_arguments(NOISE, "size", "colour")

    jobs = make_plan("algorithm=ridge,tree", *INDEPENDENT, **arguments).jobs

    assert len({job.spec.preprocessing.key for job in jobs}) == 1


def test_log_target_equals_transformed_target_regressor():
    x = NOISE.clip(-2, 2)  # so that no test row reaches the cap
    table = pd.DataFrame({"x": x, "y": np.exp(x + NOISE[::-1] / 5)})
    overrides = ("algorithm=ridge", "preprocess.log_target=auto", "artifacts=all", *HOLDOUT)
    split = fit_job(*overrides, data=table, target="y").split
    train = table.take(split.train)
    test = table.take(split.held_out)
    reference = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), Ridge()), func=np.log, inverse_func=np.exp
    ).fit(train[["x"]], train["y"])

    result = evaluate_job(*overrides, data=table, target="y")

    assert result.metrics["test_r2"] == pytest.approx(reference.score(test[["x"]], test["y"]))
    model = pickle.loads(result.model)
    np.testing.assert_allclose(model.predict(test), reference.predict(test[["x"]]))
    assert model.predict(pd.DataFrame({"x": [1e3]}))[0] < 3 * table["y"].max()


@pytest.mark.parametrize(
    ("override", "code", "message"),
    [
        ("preprocess.log_target=true", "negative-log-target", "'y'"),
        ("preprocess.splines=1", "invalid-value", "splines.*got 1"),
        ("preprocess.encoding=tree", "invalid-value", "trees.*got 'tree'"),
        ("dataset.text=[y]", "conflicting-options", "'y'"),
        ("algorithm.learning_rate=-1", "invalid-parameter", "'learning_rate'.*Got -1"),
        ("algorithm.refit=last", "invalid-parameter", "'refit'.*Got 'last'"),
        ("algorithm.num_leafs=3", "unknown-parameter", "Did you mean 'num_lea"),
    ],
)
def test_plan_rejects_invalid_option(override, code, message):
    with pytest.raises(InputError, match=message) as error:
        make_plan("algorithm=lightgbm", override, **make_arguments(NOISE, "size"))

    assert error.value.code == code
