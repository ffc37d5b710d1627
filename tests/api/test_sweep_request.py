import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold

from harness.api.sweep_request import parse_keywords
from harness.config.array_inputs import convert_to_table, is_xy_pair
from harness.config.catalog import Catalog
from harness.config.compose import resolve_config
from harness.config.overrides import Layer, format_override_value, parse_override
from tests.support.error_codes import raises_code
from tests.support.jobs import make_plan


def test_parse_keywords_formats_overrides():
    keywords = {
        "algorithm": ["knn", "mlp"],
        "algorithm__n_neighbors": np.arange(1, 3),
        "algorithm__estimator__C": "logspace(0,1,2)",
        "grid__mlp__hidden_layer_sizes": [(4,), (4, 2)],
        "dataset__drop": ["size (cm)", "id"],
        "threshold": None,
    }
    assert parse_keywords(keywords)[0] == [
        "algorithm=knn,mlp",
        "algorithm.n_neighbors=1,2",
        "algorithm.estimator__C=logspace(0,1,2)",
        "grid.mlp.hidden_layer_sizes=[4],[4,2]",
        'dataset.drop=["size (cm)",id]',
        "threshold=null",
    ]


def test_keywords_accept_objects():
    keywords = {"dataset": "diabetes", "algorithm": ["ridge", Lasso(0.5)], "split": KFold(3)}
    jobs = make_plan(keywords=keywords).jobs
    assert {(job.algorithm, job.settings["split"]) for job in jobs} == {
        ("ridge", "KFold"),
        ("Lasso", "KFold"),
    }


TEXT = st.text("ab1 ,'\"\\${}[]é=") | st.sampled_from(["null", "True", "1e3", "inf"])


@given(st.recursive(TEXT | st.floats(allow_nan=False) | st.integers() | st.booleans(), st.lists))
def test_override_value_round_trip(value):
    (parsed,) = parse_override(
        f"key={format_override_value(value)}", Layer.COMMAND, Catalog.discover()
    ).values
    assert repr(resolve_config({"key": parsed})[0]["key"]) == repr(value)


def test_xy_pair_aligns_by_position():
    X = pd.DataFrame({"a": [1, 2], "b": [3, 4]}, index=[9, 8])
    frame, target = convert_to_table((X, pd.Series(["u", "v"], index=[8, 9], name="kind")))
    assert (target, frame["kind"].tolist(), list(X)) == ("kind", ["u", "v"], ["a", "b"])
    assert not any(
        map(is_xy_pair, [(X, X), ("a.csv", "b.csv"), (X, "b.csv"), ((X, [0]), (X, [0]))])
    )
    with raises_code("target-length-mismatch", "2 rows"):
        convert_to_table((X, [1, 2, 3]))
