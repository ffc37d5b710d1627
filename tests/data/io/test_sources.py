import functools
import hashlib
import http.server
import threading

import numpy as np
import pandas as pd
import pooch
import pytest
from sklearn import datasets

from harness.data import load_dataset
from tests.data.helpers import (
    CONF_DIRECTORY,
    expect_input_error,
    index_findings,
    read_shipped_config,
)

CONFIG_PATHS = sorted((CONF_DIRECTORY / "dataset").glob("*.yaml"))
TEMPLATE_OPTIONS = ["file", "inline"]
BUNDLED_OPTIONS = ["iris", "wine", "breast_cancer", "digits", "diabetes"]


@pytest.mark.parametrize("path", CONFIG_PATHS, ids=lambda path: path.stem)
def test_shipped_config_has_description(path):
    assert path.read_text().startswith("# ")


@pytest.mark.parametrize(
    "option", sorted({path.stem for path in CONFIG_PATHS} - {*TEMPLATE_OPTIONS})
)
def test_shipped_dataset_loads_reproducibly(option, request):
    config = read_shipped_config(option)
    if "url" in config:
        request.getfixturevalue("public_data")

    dataset = load_dataset(config)

    assert index_findings(dataset).keys() <= {"imbalance"}
    assert dataset.digest == load_dataset(config).digest


@pytest.mark.parametrize("option", TEMPLATE_OPTIONS)
def test_template_without_source_raises(option):
    with expect_input_error("missing-source"):
        load_dataset(read_shipped_config(option))


@pytest.mark.parametrize("option", BUNDLED_OPTIONS)
def test_bundled_dataset_equals_sklearn(option):
    X, y = getattr(datasets, f"load_{option}")(return_X_y=True)

    dataset = load_dataset(read_shipped_config(option))

    np.testing.assert_array_equal(dataset.features, X)
    np.testing.assert_array_equal(dataset.y, y)
    assert dataset.findings == ()


@pytest.mark.parametrize("option", BUNDLED_OPTIONS)
def test_bundled_frame_infers_same_task(option):
    frame = getattr(datasets, f"load_{option}")(as_frame=True).frame

    dataset = load_dataset({"target": "target"}, frame)

    assert index_findings(dataset).keys() <= {"coded-categories"}
    assert dataset.task == load_dataset(read_shipped_config(option)).task


def test_generator_receives_config_keys():
    narrow = load_dataset(read_shipped_config("signal_in_noise", n_noise=0))
    wide = load_dataset(read_shipped_config("signal_in_noise", n_noise=5))

    pd.testing.assert_frame_equal(narrow.features, wide.features.iloc[:, :2])


@pytest.mark.parametrize(
    ("arguments", "code", "detail"),
    [
        ({"samples": 3}, "unknown-key", "Did you mean 'n_samples'"),
        ({"n_samples": -1}, "loader-failed", "make_moons"),
    ],
)
def test_invalid_generator_argument_raises(arguments, code, detail):
    with expect_input_error(code, detail):
        load_dataset(read_shipped_config("moons", **arguments))


def test_user_function_may_return_frame(tmp_path, monkeypatch):
    code = "import pandas\ndef make(n): return pandas.DataFrame({'a': range(n), 'b': 1})"
    (tmp_path / "user_source.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)

    dataset = load_dataset({"_target_": "user_source.make", "n": 4})

    assert dataset.task == "clustering"
    assert dataset.features.shape == (4, 1)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.delenv("HARNESS_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def url_config(server, tmp_path):
    content = b"a,b\n1,2\n3,5\n"
    (tmp_path / "t.csv").write_bytes(content)
    return {
        "url": f"http://127.0.0.1:{server.server_port}/t.csv",
        "sha256": hashlib.sha256(content).hexdigest(),
    }


@pytest.mark.slow
def test_download_is_cached(server, url_config):
    digest = load_dataset(url_config).digest
    server.shutdown()
    server.server_close()

    assert load_dataset(url_config).digest == digest


@pytest.mark.slow
def test_download_with_wrong_hash_raises(url_config):
    with expect_input_error("invalid-download", "does not match"):
        load_dataset({**url_config, "sha256": "0" * 64})


@pytest.mark.slow
def test_failed_download_suggests_data_directory(url_config):
    with expect_input_error("download-failed", "HARNESS_DATA"):
        load_dataset({**url_config, "url": url_config["url"] + "x"})
