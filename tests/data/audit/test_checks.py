import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from benchmarks.traps import get_triggered_rules
from harness.data import load_dataset, make_splits
from harness.data.schema_inference.type_inference import build_feature_specs
from harness.estimators.preprocessing.table import TableCleaner, TableEncoder
from tests.data.helpers import ROWS, index_findings, load_columns

A, B, C = np.random.default_rng(3).uniform(1, 9, (3, 200))
BITS = np.random.default_rng(4).integers(2, size=(3, 200))
WORDS = ["call", "customer", "asked", "about", "bill", "plan", "service", "phone", "late", "slow"]


def audit_columns(columns, **config):
    dataset = load_columns(columns, **config)
    return index_findings(dataset, make_splits(dataset, {}))


def parse_advice(finding):
    pairs = (override.removeprefix("dataset.").split("=") for override in finding.advice.settings)
    return {key: yaml.safe_load(value) for key, value in pairs}


@pytest.mark.parametrize(
    ("columns", "code", "expected_names"),
    [
        ({"a": A, "b": B, "c": C, "y": A + B}, "leak", "ab"),
        ({"a": 100 * A, "b": 100 * A + B, "y": B}, "leak", "ab"),
        ({"a": A, "b": B, "y": A * B}, "leak", "ab"),
        ({"a": A, "y": A > 5}, "leak", "a"),
        ({"a": np.where(A > 5, "closed", "open"), "y": A > 5}, "leak", "a"),
        ({"a": np.where(A > 5, B, np.nan), "y": A > 5}, "leak", "a"),
        ({"a": BITS[0], "b": BITS[1], "y": BITS[0] ^ BITS[1]}, "leak", "ab"),
        ({"a": BITS[0], "b": BITS[1], "c": BITS[2], "y": [4, 2, 1] @ BITS}, "leak", "abc"),
        ({"a": A, "b": B, "c": C, "d": A + B - C, "y": A + B}, "leak", "abcd"),
        ({"a": ROWS % 4, "y": A + 9 * (ROWS % 4 == 1)}, "coded-categories", "a"),
    ],
)
def test_finding_names_columns_with_working_advice(columns, code, expected_names):
    finding = audit_columns(columns)[code]

    assert finding.value == list(expected_names)
    assert code not in audit_columns(columns, **parse_advice(finding))


def test_one_hot_leak_names_sibling_columns():
    classes = np.random.default_rng(0).integers(7, size=200)
    indicators = pd.get_dummies(classes, prefix="defect", dtype=int)

    dataset = load_columns(dict(indicators.rename(columns={"defect_0": "y"})))

    assert get_triggered_rules(dataset) == {"leak": list(indicators.columns[1:])}


@pytest.mark.parametrize("keywords", [("stayed", "churned"), ("", "cancelled")])
def test_keyword_leak_names_text_column(keywords):
    random = np.random.default_rng(0)
    notes = [" ".join([*random.choice(WORDS, 8), keywords[label]]) for label in BITS[0]]

    dataset = load_columns({"note": notes, "y": np.where(BITS[0], "churned", "stayed")})

    assert get_triggered_rules(dataset) == {"leak": ["note"]}


@pytest.mark.parametrize(
    ("columns", "code"),
    [
        ({"y": ROWS % 10 == 0}, "imbalance"),
        ({"row": ROWS}, "id-column"),
        ({"a": ["u", "v"] * 99 + ["u", "w"]}, "unseen-categories"),
        ({"y": ["AA", "Aa", "aa", "AA"] * 50}, "similar-labels"),
    ],
)
def test_data_problem_gives_one_finding(columns, code):
    assert set(audit_columns(columns)) == {code}


@pytest.mark.parametrize(
    "columns",
    [{}, {"a": A, "y": A + B / 4}, {"x": ROWS % 2, "z": ROWS % 3}, {"a": np.minimum(A * 15, 99)}],
)
def test_clean_data_has_no_findings(columns):
    assert audit_columns(columns) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_name", "target", "reference_score", "expected_codes"),
    [
        ("winequality-red.csv", "quality", 0.3413, set()),
        ("auto-mpg.data", "mpg", 0.8129, set()),
        ("sonar.csv", "60", 0.7309, set()),
        ("penguins_raw.csv", "Species", 0.9971, set()),
        ("Telco-Customer-Churn.csv", "Churn", 0.8039, set()),
        ("Advertising.csv", "Sales", 0.8911, set()),
        ("credit.g.arff", "class", 0.75, set()),
        ("day.csv", "cnt", 0.8281, {"leak"}),
        ("AirQualityUCI.csv", "CO(GT)", 0.8865, {"missing-code"}),
    ],
)
def test_public_table_reaches_reference_score(
    public_data, file_name, target, reference_score, expected_codes
):
    # The reference scores are from shuffled folds.
    config = {"path": public_data / file_name, "target": target, "groups": None, "time": None}
    dataset = load_dataset(config)
    findings = index_findings(dataset)
    if "leak" in findings:
        dataset = load_dataset(config | parse_advice(findings["leak"]))
    model = LogisticRegression(max_iter=1000) if dataset.classes else Ridge()
    pipeline = make_pipeline(TableEncoder(build_feature_specs(dataset.columns)), model)
    folds = [(fold.train, fold.held_out) for fold in make_splits(dataset, {"test_size": 0}).folds]

    score = cross_val_score(pipeline, dataset.features, dataset.y, cv=folds).mean()

    assert findings.keys() & {"leak", "missing-code"} == expected_codes
    assert reference_score - 0.005 < score < reference_score + 0.025


@pytest.mark.slow
def test_pandas_reader_gives_equal_features(public_data):
    path = public_data / "Telco-Customer-Churn.csv"
    dataset = load_dataset({"path": path, "target": "Churn"})

    features = TableCleaner(build_feature_specs(dataset.columns)).transform(pd.read_csv(path))

    pd.testing.assert_frame_equal(features, dataset.features)
