"""Checks each study's published values and images, as stock MLflow reads them."""

import io
import json
import math
import shutil
import statistics
from contextlib import chdir
from functools import cache
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.utils.file_utils import local_file_uri_to_path
from PIL import Image
from pytest import approx
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

import harness
from tests.support.project import Project

pytestmark = pytest.mark.slow

PUBLIC_DATA_PREFIXES = ("fish", "miami")
# (study, algorithm, plots of each of the algorithm's runs, figures of the sweep)
EXPECTED_IMAGES = [
    ("three_points", "kmeans", "clusters", ""),
    ("miami_clusters", "kmeans", "clusters kmeans_animation", ""),
    ("miami_elbow", "kmeans", "clusters", "elbow-miami-kmeans"),
    ("elbow", "kmeans", "clusters", "elbow-blobs-kmeans"),
    ("pca", "pca", "explained_variance components", ""),
    ("overfitting", "polynomial", "fitted_curve", "curves-noisy_line-polynomial"),
    ("polynomial", "polynomial", "fitted_curve", "curves-quadratic-polynomial"),
    ("regularization", "linear", "fitted_curve", ""),
    *(
        ("regularization", name, "fitted_curve", f"coefficients-uniform_line-{name}-alpha")
        for name in ("ridge", "lasso", "elastic_net")
    ),
    ("fish", "knn", "confusion_matrix class_probabilities", ""),
    ("fish", "logistic", "confusion_matrix class_probabilities coefficients", ""),
    ("fish_binary", "logistic", "sigmoid", ""),
    ("svm_margin", "svm", "svm_margins", ""),
    ("svm_regions", "svm", "decision_regions", ""),
    ("knn_boundary", "knn", "decision_regions", "curves-classification-knn"),
    ("iris_forest", "random_forest", "oob_curve impurity_importance permutation_importance", ""),
    ("iris_tree", "tree", "tree data_overview", ""),
    ("recruitment_mlp", "mlp", "loss_curve network_weights", ""),
    ("iris_keras", "keras_mlp", "loss_curve confusion_matrix", ""),
    ("gradient_descent", "logistic_gd", "loss_curve sigmoid", ""),
    ("curse_of_dimensionality", "knn", "", "trend-signal_in_noise-n_noise"),
]


class LoggedRun:
    """A run as stock MLflow reads it."""

    def __init__(self, client, run):
        self._client = client
        self.id = run.info.run_id
        self.params = run.data.params
        self.metrics = run.data.metrics
        self.directory = Path(local_file_uri_to_path(run.info.artifact_uri))

    @property
    def values(self):
        return json.loads((self.directory / "fitted_values.json").read_text())

    def load_model(self):
        return mlflow.sklearn.load_model(str(self.directory / "model"))

    def read_history(self, key):
        return {point.step: point.value for point in self._client.get_metric_history(self.id, key)}


class Study:
    """Runs `experiment` with `overrides` in `project`, and reads its results."""

    def __init__(self, project, experiment, *overrides):
        with chdir(project.directory):
            result = harness.run(f"experiment={experiment}", overrides, quiet=True)
            assert not result.failed
            self.comparison = harness.compare(result.name)
        client = project.client
        self.runs = [LoggedRun(client, run) for run in project.list_runs(result.name)]
        experiment_id = client.get_experiment_by_name(result.name).experiment_id
        (summary,) = client.search_runs([experiment_id], "tags.`harness.kind` = 'summary'")
        self.summary = LoggedRun(client, summary)

    def find_runs(self, **params):
        """Return the runs with `params`, in which the prefix `algorithm.` is optional."""
        return [
            run
            for run in self.runs
            if all(
                str(value) in (run.params.get(key), run.params.get(f"algorithm.{key}"))
                for key, value in params.items()
            )
        ]

    def get_run(self, **params):
        (run,) = self.find_runs(**params)
        return run

    def list_findings(self, code):
        return [finding for finding in self.comparison.findings if finding.code == code]


@pytest.fixture(scope="module")
def get_study(tmp_path_factory, empty_database, request):
    project = Project(tmp_path_factory.mktemp("studies"))
    (project.directory / "mlruns").mkdir()
    shutil.copy(empty_database, project.directory / "mlruns")

    @cache
    def run_study(name, *overrides):
        if name.startswith(PUBLIC_DATA_PREFIXES):
            request.getfixturevalue("public_data")
        return Study(project, name, *overrides)

    return run_study


def match_digits(*values, digits=6):
    """Match `values` to the last of the `digits` decimals that the reference prints."""
    return approx(values[0] if len(values) == 1 else list(values), abs=10.0**-digits)


def list_center_coordinates(run):
    centers = sorted(tuple(center.values()) for center in run.values["centres"])
    return [value for center in centers for value in center]


@pytest.mark.parametrize(("name", "algorithm", "plots", "figures"), EXPECTED_IMAGES)
def test_study_logs_expected_images(get_study, name, algorithm, plots, figures):
    runs = get_study(name).find_runs(algorithm=algorithm)
    assert runs
    files = [get_study(name).summary.directory / f"{figure}.png" for figure in figures.split()]
    for run in runs:
        paths = {file.stem: file for file in run.directory.glob("plots/*")}
        files += [paths[plot] for plot in plots.split()]
    for file in files:
        image = Image.open(io.BytesIO(file.read_bytes()))
        assert len(image.convert("L").getcolors()) > 10, file
        assert file.suffix == ".png" or image.n_frames > 1


def test_docs_list_every_study():
    page = (Path(__file__).parent.parent / "docs" / "studies.md").read_text()
    names = {name for name, *_ in EXPECTED_IMAGES}
    assert len(names) == 19
    for name in names:
        assert f"experiment={name}`" in page
        assert f"images/{name}.png" in page


def test_three_points_centers(get_study):
    run = get_study("three_points").get_run()
    assert run.metrics["twcss"] == approx(0.5)
    assert list_center_coordinates(run) == approx([1.5, 1, 3, 3.5])


def test_miami_clusters_reference_values(get_study):
    raw = get_study("miami_clusters").get_run(preprocess="raw")
    assert raw.metrics["twcss"] == match_digits(457844.866814)
    assert list_center_coordinates(raw) == match_digits(
        18.386076, 278.860759, 21.933566, 103.916084
    )
    standard = get_study("miami_clusters").get_run(dataset="miami", preprocess="standard")
    assert standard.metrics["twcss"] == match_digits(378.139024)
    assert list_center_coordinates(standard) == match_digits(
        17.143056, 282.5, 22.154266, 107.201365
    )
    compass = get_study("miami_clusters").get_run(dataset="miami_compass").load_model()
    north = compass[:-1].transform(pd.DataFrame({"TMIN": 20, "WDF2": [0, 360]}))
    assert north[0] == approx(north[1])


def test_miami_elbow_reference_values(get_study):
    runs = [get_study("miami_elbow").get_run(n_clusters=k) for k in range(1, 9)]
    assert [run.metrics["twcss"] for run in runs] == match_digits(
        *(2350375.42, 455688.01, 253182.12, 163243.63, 102062.68, 95039.95, 74059.05, 43082.50),
        digits=2,
    )
    assert runs[1].metrics["pwcss"] == match_digits(80.612, digits=3)
    assert [finding.value for finding in get_study("miami_elbow").list_findings("elbow")] == [2]


def test_elbow_finds_four_clusters(get_study):
    assert len(get_study("elbow").runs) == 10
    assert [finding.value for finding in get_study("elbow").list_findings("elbow")] == [4]


def test_pca_explained_variance(get_study):
    wine, noise = (get_study("pca").get_run(dataset=name).values for name in ("wine", "noise"))
    expected = PCA().fit(scale(load_wine().data)).explained_variance_ratio_
    assert wine["explained_variance_ratio"] == approx(expected)
    assert noise["explained_variance_ratio"] == approx([0.2] * 5, abs=0.05)


@pytest.mark.parametrize(
    ("degree", "train", "test"),
    [
        (1, 0.7305085, -0.0076665),
        (4, 0.7390850, -9.438796),
        (7, 0.7539844, -2919.614),
        (10, 0.7562972, -200540.3),
    ],
)
def test_overfitting_reference_scores(get_study, degree, train, test):
    metrics = get_study("overfitting").get_run(degree=degree).metrics
    assert [metrics["train_r2"], metrics["test_r2"]] == approx([train, test], rel=1e-6, abs=1e-7)


def test_polynomial_selects_quadratic(get_study):
    (verdict,) = get_study("polynomial").comparison.verdicts
    assert verdict.recommended == get_study("polynomial").get_run(degree=2).id
    line, parabola, overfitted = (
        get_study("polynomial").get_run(degree=d).metrics for d in (1, 2, 12)
    )
    assert line["train_r2"] < parabola["train_r2"] < overfitted["train_r2"]
    assert parabola["val_r2"] > max(line["val_r2"], overfitted["val_r2"])


def test_regularization_finds_constant_lasso(get_study):
    run = get_study("regularization").get_run(algorithm="lasso", alpha=0.5)
    assert np.ptp(run.load_model().predict(pd.DataFrame({"x": [0.0, 0.5, 1.0]}))) == 0
    x, noise = np.random.RandomState(0).rand(2, 100)
    x, _, y, _ = train_test_split(x, 2 + 3 * x + noise, test_size=0.2, random_state=0)
    critical_alpha = abs((x - x.mean()) @ (y - y.mean())) / len(x)
    (finding,) = (
        f
        for f in get_study("regularization").list_findings("constant-model")
        if "lasso" in f.message
    )
    assert finding.value == approx(critical_alpha, abs=1e-3)
    assert critical_alpha == approx(0.25, abs=0.03)


def test_fish_reference_predictions(get_study, public_data):
    for params, train, test in [
        ({"n_neighbors": 3}, 0.8907563, 0.85),
        ({"n_neighbors": 5}, 0.798319, 0.85),
        ({"algorithm": "logistic"}, 0.9327731, 0.925),
    ]:
        metrics = get_study("fish").get_run(**params).metrics
        assert [metrics["train_accuracy"], metrics["test_accuracy"]] == match_digits(train, test)
    _, rows = train_test_split(pd.read_csv(public_data / "fish.csv"), random_state=42)
    predicted = get_study("fish").get_run(algorithm="logistic").load_model().predict(rows[:5])
    assert list(predicted) == ["Perch", "Smelt", "Pike", "Roach", "Perch"]


def test_fish_binary_negative_coefficients(get_study):
    values = get_study("fish_binary").get_run().values
    assert values["towards"] == "Smelt"
    assert [weight < 0 for weight in values["coefficients"].values()] == [True] * 5


def test_svm_margin_reference_hyperplanes(get_study):
    a, b = (get_study("svm_margin").get_run(dataset=name) for name in ("margin_a", "margin_b"))
    for values, expected in [
        (a.values, (-0.275862, -0.689655, 2.241379, 2.692582)),
        (b.values, (0.39996, -0.53328, 1.266573, 3.000300)),
    ]:
        assert [*values["w"].values(), values["b"], values["margin"]] == match_digits(*expected)
    points = pd.DataFrame({"x1": [0.5, 7, 6], "x2": [2.5, 2, 9]})
    assert list(b.load_model().predict(points)) == [2, 2, 1]


def test_svm_regions_accuracy(get_study):
    for kernel in ("linear", "rbf"):
        run = get_study("svm_regions").get_run(kernel=kernel)
        assert list(run.values["class_counts"].values()) == [100] * 10
        assert run.metrics["test_accuracy"] > 0.9


def test_knn_boundary_reference_accuracy(get_study):
    assert len(get_study("knn_boundary").runs) == 30
    assert get_study("knn_boundary").get_run(n_neighbors=6).metrics["test_accuracy"] == approx(
        0.725
    )


def test_iris_forest_reference_values(get_study):
    run = get_study("iris_forest").get_run()
    assert [run.metrics["test_accuracy"], run.metrics["oob_error"]] == approx([29 / 30, 0.05])
    assert [*run.values["importances"].values()] == match_digits(
        0.112374, 0.021014, 0.439213, 0.427400
    )


def test_iris_tree_reference_values(get_study):
    gini = get_study("iris_tree").get_run(criterion="gini")
    assert [gini.metrics["train_accuracy"], gini.metrics["test_accuracy"]] == approx([1, 29 / 30])
    assert (gini.values["depth"], gini.values["leaves"]) == (5, 8)
    entropy = get_study("iris_tree").get_run(criterion="entropy").values["class_entropy"]
    assert entropy["nats"] == approx(math.log(3))


def test_recruitment_mlp_reference_probabilities(get_study):
    run = get_study("recruitment_mlp").get_run()
    assert run.metrics["loss"] == match_digits(0.151029)
    candidates = pd.DataFrame({"TKS": [30, 51, 72], "CSS": [85, 51, 30]})
    assert list(run.load_model().predict_proba(candidates)[:, 1]) == match_digits(
        0.833986, 0.155177, 0.924101
    )


def test_iris_keras_accuracy_and_reproducibility(get_study):
    runs = [get_study("iris_keras").get_run(seed=seed) for seed in range(5)]
    assert statistics.median(run.metrics["test_accuracy"] for run in runs) >= 0.94
    assert (
        list(runs[0].read_history("loss"))
        == list(runs[0].read_history("epoch_accuracy"))
        == [*range(200)]
    )
    repeated = get_study("iris_keras", "seed=3", "name=again", "artifacts=none").get_run()
    assert (
        repeated.read_history("loss")
        == runs[3].read_history("loss")
        != runs[4].read_history("loss")
    )
    assert repeated.metrics["test_log_loss"] == runs[3].metrics["test_log_loss"]


def test_gradient_descent_reference_losses(get_study):
    run = get_study("gradient_descent").get_run(learning_rate=0.1)
    loss = run.read_history("loss")
    values = run.values
    assert [loss[0], loss[100], loss[5000]] == match_digits(0.909705, 0.262854, 0.019480)
    assert [values["intercept"], *values["coefficients"].values()] == match_digits(
        5.737898, -7.938877
    )
    assert run.metrics["train_accuracy"] == 1


def test_curse_of_dimensionality_degrades_knn(get_study):
    def get_accuracy(algorithm, noise):
        params = {"algorithm": algorithm, "dataset.n_noise": noise}
        return get_study("curse_of_dimensionality").get_run(**params).metrics["val_accuracy"]

    chance = get_accuracy("dummy", 500)
    assert get_accuracy("knn", 0) > get_accuracy("knn", 50) > get_accuracy("knn", 500)
    assert get_accuracy("knn", 500) - chance < (get_accuracy("knn", 0) - chance) / 2
    assert get_accuracy("logistic", 500) > get_accuracy("knn", 500) + 0.1
