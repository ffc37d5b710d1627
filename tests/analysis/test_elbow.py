from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans

from harness.analysis import analyze_runs
from tests.support.runs import list_findings, make_kmeans_runs

SHARP_AT_3 = {1: 100, 2: 60, 3: 10, 4: 8, 5: 7, 6: 6.5}


def analyze_kmeans(points, max_k=10, n_init=3):
    models = [KMeans(k, n_init=n_init, random_state=0) for k in range(1, max_k + 1)]
    return analyze_runs(
        make_kmeans_runs({model.n_clusters: model.fit(points).inertia_ for model in models})
    )


@pytest.mark.parametrize("cluster_count", range(3, 8))
def test_separate_blobs_give_cluster_count(cluster_count):
    angles = np.arange(280) % cluster_count * 2 * np.pi / cluster_count
    noise = np.random.default_rng(cluster_count).normal(size=(280, 2))
    analysis = analyze_kmeans(12 * np.c_[np.cos(angles), np.sin(angles)] + noise)
    assert [(finding.code, finding.value) for finding in analysis.findings] == [
        ("elbow", cluster_count)
    ]
    assert analysis.rankings[0].recommended.name == f"kmeans n_clusters={cluster_count}"


@pytest.mark.parametrize("column_count", [2, 5])
def test_uniform_data_has_no_elbow(column_count):
    (finding,) = analyze_kmeans(np.random.default_rng(0).random((300, column_count))).findings
    assert finding.code == "no-elbow"
    assert "sharpest bend, at K=" in finding.message
    assert "silhouette is highest at K=2" in finding.message


def test_miami_weather_has_two_clusters(public_data):
    days = pd.read_csv(public_data / "MiamiIntlAirport2001_2020.csv")[1:366]
    assert (
        list_findings(analyze_kmeans(days[["TMAX", "WDF2"]], max_k=8, n_init=1), "elbow")[0].value
        == 2
    )


@pytest.mark.parametrize(
    ("twcss", "k"),
    [
        ({2: 10, 3: 8, 4: 7}, 2),  # needs the total sum of squares
        ({1: 100, 2: 40, 3: 0, 4: 0, 5: 0, 6: 0}, 3),
        ({1: 100, 2: 60, 3: 10, 4: 8, 5: 9, 6: 7}, 3),
        ({**SHARP_AT_3, 20: 1}, 3),
    ],
)
def test_irregular_curves_give_elbow(twcss, k):
    (finding,) = list_findings(analyze_runs(make_kmeans_runs(twcss, total=100)), "elbow")
    assert finding.value == k


@pytest.mark.parametrize(("ks", "reason"), [([2, 4, 6], "has gaps"), ([2, 3], "too few values")])
def test_unusable_k_values_advise_range(ks, reason):
    runs = make_kmeans_runs(
        {k: SHARP_AT_3[k] for k in ks}, total=100, overrides=("algorithm=kmeans",)
    )
    (finding,) = list_findings(analyze_runs(runs), "no-elbow")
    assert reason in finding.message
    assert finding.next_step == "harness run algorithm=kmeans 'grid.kmeans.n_clusters=range(1,11)'"


def test_twcss_is_ranked_per_preprocessing():
    raw = make_kmeans_runs({1: 9e3, 2: 900, 3: 800, 4: 750}, settings={"preprocess": "raw"})
    runs = raw + make_kmeans_runs(SHARP_AT_3)
    assert [finding.value for finding in list_findings(analyze_runs(runs), "elbow")] == [2, 3]
    labels = [verdict.dataset for verdict in analyze_runs(runs, "twcss").verdicts]
    assert labels == ["wine preprocess=raw", "wine preprocess=standard"]


def test_identical_rows_have_no_elbow():
    runs = [replace(r, metrics={**r.metrics, "twcss": 0.0}) for r in make_kmeans_runs(SHARP_AT_3)]
    assert [finding.code for finding in analyze_runs(runs).findings] == ["no-elbow"]
