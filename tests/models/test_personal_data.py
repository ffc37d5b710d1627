"""No stored model or artifact holds a rare value as plaintext, or a statistic of one row."""

import gzip
import io
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.svm import SVC

from harness.inspection.fitted_values import get_fitted_values
from harness.inspection.plots.overview import plot_data_overview
from tests.support.fits import fit_estimator
from tests.support.jobs import evaluate_job, fit_job
from tests.support.project import Project

pytestmark = pytest.mark.slow

ROW_COUNT = 900
INDEPENDENT = ("dataset.groups=null", "dataset.time=null")
rng = np.random.default_rng(0)


def make_names(count, prefix):
    return [prefix + "".join(rng.choice(list("bcdfghjklm"), 8)) for _ in range(count)]


ONE_ROW_NAMES = make_names(75, "Zq")
THREE_ROW_NAMES = make_names(5, "Zx")
PHONE_NUMBERS = [str(number) for number in rng.integers(10**9, 10**10, 30)]
RARE_OFFICES = make_names(8, "Zv")
PRIVATE_VALUES = [*ONE_ROW_NAMES, *THREE_ROW_NAMES, *PHONE_NUMBERS, *RARE_OFFICES]


def make_column(rare_values, frequent_values):
    padding = np.resize(frequent_values, ROW_COUNT - len(rare_values))
    return rng.permutation([*rare_values, *padding])


def make_staff():
    words = make_names(40, "w")
    notes = [" ".join(rng.choice(words, 6)) for _ in range(ROW_COUNT)]
    for index, number in enumerate(PHONE_NUMBERS * 2):
        notes[index] += f" call {ONE_ROW_NAMES[index % 30]} on {number}"
    table = pd.DataFrame(
        {
            "name": make_column(ONE_ROW_NAMES + THREE_ROW_NAMES * 3, make_names(70, "Team")),
            "office": make_column(RARE_OFFICES + RARE_OFFICES[:3], ["north", "south"]),
            "note": notes,
            "years": rng.normal(10, 3, ROW_COUNT),
        }
    )
    table.loc[table.index[table.name == THREE_ROW_NAMES[0]][0], "name"] = THREE_ROW_NAMES[0].upper()
    return table.assign(y=(5000 * table.years + rng.normal(0, 9000, ROW_COUNT)).round(2))


STAFF = make_staff()


def find_private_values(content):
    content = content.lower()
    return [value for value in PRIVATE_VALUES if value.lower().encode() in content]


def read_decompressed(path):
    content = path.read_bytes()
    if content.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def test_store_and_baseline_hold_no_rare_value(tmp_path):
    project = Project(tmp_path)
    STAFF.to_csv(tmp_path / "staff.csv", index=False)
    arguments = ("--data", "staff.csv", "--target", "y", "algorithm=ridge,tree", *INDEPENDENT)

    project.run_harness("run", *arguments, "artifacts=all", "plots=none", "split.folds=2")
    project.run_harness("check", *arguments, "split.folds=2", "--update")

    paths = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "staff.csv"]
    assert any(path.name == "MLmodel" for path in paths)
    leaks = {path: find_private_values(read_decompressed(path)) for path in paths}
    assert {path: values for path, values in leaks.items() if values} == {}


@pytest.mark.parametrize("overrides", [("algorithm=lightgbm",), ("preprocess=standard",)])
def test_classifier_holds_no_rare_value(overrides):
    table = STAFF.assign(y=STAFF.y > 50_000)
    options = ("split=holdout", "artifacts=all", "plots=none", *INDEPENDENT)

    stored = evaluate_job("algorithm=logistic", *overrides, *options, data=table, target="y")

    assert find_private_values(stored.model + b"".join(stored.files.values())) == []


@pytest.mark.parametrize(
    ("y", "names"),
    [(STAFF.y, ONE_ROW_NAMES + THREE_ROW_NAMES), (STAFF.y > 50_000, ONE_ROW_NAMES)],
    ids=["regression", "classification"],
)
def test_target_encoder_encodes_rare_name_as_unknown(y, names):
    table = STAFF[["name", "years"]].assign(y=y)
    model = fit_job("algorithm=tree", "split=none", *INDEPENDENT, data=table, target="y")
    queries = pd.DataFrame({"name": [*names, "Nobody"], "years": 10.0})

    encoded = pd.DataFrame(model.transform(queries), columns=model.feature_names)

    assert encoded.filter(regex="count|target").nunique().max() == 1


def test_one_hot_model_predicts_one_row_value_as_unknown():
    table = STAFF[["office", "years", "y"]]
    model = evaluate_job(
        "algorithm=ridge", "split=none", "plots=none", data=table, target="y"
    ).model
    queries = pd.DataFrame({"office": [*RARE_OFFICES[3:], "Nowhere"], "years": 10.0})

    assert np.ptp(pickle.loads(model).predict(queries)) == 0


def test_target_encoder_encodes_one_row_number_as_unknown():
    numbers = [float(number) for number in PHONE_NUMBERS]
    table = STAFF[["years", "y"]].assign(code=make_column(numbers, np.arange(70) * 1e6))
    model = fit_job("algorithm=lightgbm", "split=none", *INDEPENDENT, data=table, target="y")
    queries = pd.DataFrame({"years": 10.0, "code": [*numbers, 7.0]})

    encoded = pd.DataFrame(model.transform(queries), columns=model.feature_names)

    assert encoded.filter(regex="count|target").nunique().max() == 1


def test_model_omits_values_confined_to_one_group():
    patient = np.arange(450) // 6
    names = np.take(ONE_ROW_NAMES, patient)
    table = STAFF[450:].assign(patient=patient, name=names, note=STAFF.note[450:] + " " + names)
    options = ("dataset.groups=patient", "split=holdout", "plots=none")

    model = evaluate_job("algorithm=ridge", *options, data=table, target="y").model

    assert find_private_values(model) == []


def test_support_vectors_mask_rare_values():
    table = STAFF[["office", "note"]][:200].assign(y=STAFF.y > 50_000)

    values = get_fitted_values(fit_estimator(SVC(kernel="linear"), table, groups=None))

    assert values["support_vectors"]
    assert find_private_values(json.dumps(values).encode()) == []


def test_centres_omit_one_row_cluster():
    table = pd.DataFrame({"salary": [*np.linspace(0, 1, 99), 123_456.0]})

    values = get_fitted_values(fit_estimator(KMeans(2, random_state=0), table))

    assert dict(zip(values["cluster_sizes"], values["centres"], strict=True))[1] is None


def test_data_overview_names_no_rare_value():
    model = fit_job("algorithm=tree", "split=none", *INDEPENDENT, data=STAFF, target="y")

    panels = plot_data_overview(model).axes

    labels = [text.get_text() for axes in panels for text in axes.get_yticklabels()]
    labels += [text.get_text() for axes in panels for text in axes.get_xticklabels()]
    assert "north" in labels
    assert not any(label.startswith("Z") for label in labels)
