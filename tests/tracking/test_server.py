"""Every verb against a real MLflow server on PostgreSQL, with proxied artifacts."""

import re
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import mlflow
import pytest
from mlflow.store.tracking.rest_store import RestStore
from mlflow.tracking._tracking_service.utils import _tracking_store_registry
from mlflow.utils.rest_utils import MlflowHostCreds
from mlflow.utils.virtualenv import _get_python_env
from sklearn.datasets import load_wine

import harness
from harness.api.gc import gc
from harness.tracking import retry
from harness.tracking.location import StoreLocation
from harness.tracking.store import open_store
from tests.support.processes import wait_until
from tests.support.server import (
    HOST,
    TcpProxy,
    find_free_port,
    find_postgres_directory,
    start_http_proxy,
    start_mlflow_server,
)
from tests.support.stores import find_store_faults

pytestmark = pytest.mark.slow


SWEEP = ("dataset=wine", "algorithm=knn", "algorithm.n_neighbors=range(1,31)", "artifacts=all")
SMALL = ("dataset=wine", "algorithm=logistic", "split.folds=2", "plots=none")
WINE = load_wine(as_frame=True).data


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    if not find_postgres_directory():
        pytest.skip("install PostgreSQL to run the server tests")
    with start_mlflow_server(tmp_path_factory.mktemp("server")) as port:
        yield port


@pytest.fixture
def server_project(workspace, port, monkeypatch):
    workspace.env["MLFLOW_TRACKING_URI"] = f"http://{HOST}:{port}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", workspace.uri)
    return workspace


@pytest.fixture
def proxy(server_project, port, monkeypatch):
    with start_http_proxy(port) as proxy:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.uri)
        yield proxy


def make_rejection_rule(pattern, status):
    return lambda request: status if re.search(pattern, request) else None


def start_via_proxy(tcp_proxy, server_project, *arguments):
    direct_uri = server_project.uri
    server_project.env["MLFLOW_TRACKING_URI"] = f"http://me:pa55-word@{HOST}:{tcp_proxy.port}"
    try:
        return server_project.start_harness(*arguments)
    finally:
        server_project.env["MLFLOW_TRACKING_URI"] = direct_uri


def test_verbs_work_on_server(server_project):
    sweep = (
        "dataset=wine",
        "algorithm=knn,dummy",
        "algorithm.n_neighbors=3,7",
        "name=verbs",
        "artifacts=all",
    )
    assert (harness.run(*sweep).ran, harness.run(*sweep).ran) == (3, 0)
    runs = server_project.list_runs("verbs")
    assert find_store_faults(server_project.client, runs, 3) == []
    assert runs[0].info.artifact_uri.startswith("mlflow-artifacts:")
    assert "data:image/png" in harness.compare("verbs", log=True).html()
    assert harness.run(from_run="verbs").reused == 1
    assert "roc" in repr(harness.show("verbs"))
    assert len(harness.predict("verbs", load_wine(as_frame=True).data)) == 178
    harness.export("verbs", out="model", register="wine")
    assert server_project.client.get_registered_model("wine").latest_versions
    assert harness.check(*sweep, update=True).exit_code == 0
    assert harness.check(*sweep).exit_code == 0
    assert f"{server_project.uri}/#/experiments/" in server_project.run_harness("ui").stdout
    assert not (server_project.directory / "mlruns").exists()


def test_outage_logs_each_run_once(server_project, port):
    with closing(TcpProxy(port)) as tcp_proxy:
        tcp_proxy.drop_response_patterns += [
            b"runs/create",
            b"runs/log-batch",
            b"runs/update",
            b"model.pkl",
        ]
        sweep = start_via_proxy(tcp_proxy, server_project, "run", *SWEEP, "name=outage")
        wait_until(lambda: len(tcp_proxy.drop_response_patterns) < 3)
        tcp_proxy.is_down = True
        time.sleep(4)
        tcp_proxy.is_down = False
        stdout, stderr = sweep.communicate()
    assert (sweep.returncode, tcp_proxy.drop_response_patterns) == (0, []), stderr
    assert "does not respond" in stderr
    runs = server_project.list_runs("outage")
    assert find_store_faults(server_project.client, runs, 30) == []
    assert len(server_project.client.get_metric_history(runs[0].info.run_id, "val_accuracy")) == 1
    assert "pa55-word" not in stdout + stderr + repr([run.to_dictionary() for run in runs])


def test_interrupt_leaves_only_complete_runs(server_project):
    sweep = server_project.start_harness("run", *SWEEP, "seed=range(20)", "name=stopped")
    wait_until(
        lambda: (
            server_project.client.get_experiment_by_name("stopped")
            and server_project.list_runs("stopped")
        )
    )
    sweep.terminate()
    assert "finished jobs are on the server" in sweep.communicate()[1]
    runs = server_project.list_runs("stopped")
    assert sweep.returncode == 130
    assert len(runs) < 600
    assert {run.info.status for run in runs} == {"FINISHED"}


def test_only_orphaned_runs_are_deleted(server_project, port):
    def get_running_ids():
        if not server_project.client.get_experiment_by_name("shared"):
            return set()
        return {
            run.info.run_id
            for run in server_project.list_runs("shared")
            if run.info.status == "RUNNING"
        }

    with closing(TcpProxy(port, latency=0.2)) as tcp_proxy:
        stalled = start_via_proxy(tcp_proxy, server_project, "run", *SWEEP, "name=shared")
        wait_until(get_running_ids)
        tcp_proxy.is_down = True
        time.sleep(0.5)
        live = get_running_ids()
        harness.run(
            "dataset=wine",
            "algorithm=knn",
            "algorithm.n_neighbors=30",
            "name=shared",
            "artifacts=all",
        )
        assert live
        assert get_running_ids() == live
        stalled.kill()
        stalled.communicate()
    harness.run(*SWEEP, "name=shared")
    assert find_store_faults(server_project.client, server_project.list_runs("shared"), 30) == []


@pytest.mark.parametrize("scheme", ["http", "postgresql+psycopg2"])
def test_unreachable_server_fails_early(workspace, scheme):
    workspace.env["MLFLOW_TRACKING_URI"] = f"{scheme}://me:pa55-word@{HOST}:{find_free_port()}/x"
    stderr = workspace.run_harness("run", "algorithm=knn", expect=2).stderr
    assert "connection refused" in stderr
    assert "pa55-word" not in stderr


def list_summaries(server_project, name):
    experiment = server_project.client.get_experiment_by_name(name).experiment_id
    return server_project.client.search_runs([experiment], "tags.`harness.kind` = 'summary'")


def test_requests_retry_on_429_and_503(server_project, proxy):
    attempts = Counter()

    def get_status(request):
        kind = re.sub(r"\?.*|/artifacts/.*", "", request)
        attempts[kind] += 1
        return {1: 429, 2: 503}.get(attempts[kind])

    proxy.rule = get_status
    assert harness.run(*SMALL, "name=busy").ran == 1
    for verb in (
        lambda: harness.compare("busy", log=True),
        lambda: harness.export("busy", register="busy"),
    ):
        attempts.clear()
        verb()
    assert len(list_summaries(server_project, "busy")) == len(server_project.list_runs("busy")) == 1
    assert len(server_project.client.search_model_versions("name = 'busy'")) == 1


def test_persistent_500_fails_quickly(proxy, monkeypatch, capsys):
    monkeypatch.setattr(retry, "SHORT_RETRY_TIMEOUT_SECONDS", 0.2)
    proxy.rule = make_rejection_rule("runs/create", 500)
    with pytest.raises(harness.HarnessError, match="keeps responding with HTTP 500"):
        harness.run(*SMALL, "name=broken")
    assert "does not respond" not in capsys.readouterr().err


def test_status_413_drops_only_one_model(server_project, proxy):
    rejected_requests = []

    def get_status(request):
        if request.endswith("model.pkl"):
            rejected_requests.append(request)
        return 413 if request in rejected_requests[:1] else None

    proxy.rule = get_status
    result = harness.run(*SMALL, "algorithm.C=0.1,1,10", "artifacts=all", "name=large")
    (run_without_model,) = [run for run in result.runs if not run.has_model]
    assert result.ran == 3
    assert run_without_model.run_id in rejected_requests[0]
    assert "413" in run_without_model.warnings[-1]
    assert "model" not in [
        entry.path for entry in server_project.client.list_artifacts(run_without_model.run_id)
    ]
    assert [run for run in harness.compare("large").runs if not run.has_model] == [
        run_without_model
    ]


def test_restricted_users_can_compare(server_project, proxy, capsys):
    harness.run(*SMALL, "name=roles", "report=true")
    proxy.rule = make_rejection_rule("delete|DELETE", 403)
    harness.compare("roles", log=True)
    (summary,) = list_summaries(server_project, "roles")
    proxy.rule = make_rejection_rule("^(PUT|DELETE|PATCH)|^POST (?!.*search)", 403)
    assert "logistic" in harness.compare("roles", log=True).html()
    assert "No summary run was logged" in capsys.readouterr().err
    assert len(harness.predict("roles", WINE)) == len(WINE)
    assert [run.info.run_id for run in list_summaries(server_project, "roles")] == [
        summary.info.run_id
    ]


def test_plugin_store_keeps_mlflow_retries(proxy, monkeypatch):
    def create_store(store_uri, artifact_uri):
        return RestStore(lambda: MlflowHostCreds(proxy.uri))

    monkeypatch.setitem(_tracking_store_registry._registry, "cloud", create_store)
    proxy.rule = lambda _: 503 if len(proxy.requests) == 1 else None
    with open_store(StoreLocation("cloud://workspace", None)) as store:
        assert store.find_experiment("Default")
        assert len(proxy.requests) == 2


def test_compact_run_minimises_requests(server_project, proxy):
    sweep = ("dataset=wine", "algorithm=logistic", "algorithm.C=1e-6,1", "split.folds=2")
    loser, _ = sorted(
        harness.run(*sweep, "name=few").runs, key=lambda item: item.settings["algorithm.C"]
    )
    uploads = [item.rpartition("/artifacts/")[2] for item in proxy.requests if loser.run_id in item]
    assert len(uploads) == 8, uploads
    assert sum(path.startswith("model/") for path in uploads) == 4  # the source archive is one file
    posts = Counter(item.rpartition("/")[2] for item in proxy.requests if "/runs/" in item)
    del posts["search"]
    assert posts.pop("log-inputs") in (2, 3)  # one more if both race to create the dataset
    winner_requests = {
        "log-batch": 3,
        "outputs": 1,
    }  # its verdict, its top features and its logged model
    assert posts == Counter({"create": 2, "log-batch": 2, "update": 2}) + Counter(winner_requests)
    (logged_model,) = server_project.client.search_logged_models(
        [server_project.list_runs("few")[0].info.experiment_id]
    )
    assert len(mlflow.pyfunc.load_model(logged_model.model_uri).predict(WINE)) == len(WINE)

    directory = server_project.client.download_artifacts(
        loser.run_id, "model", str(server_project.directory)
    )
    assert len(mlflow.pyfunc.load_model(directory).predict(WINE)) == len(WINE)
    harness.export(loser.run_id, out="exported")
    requirements = Path("exported/requirements.txt").read_text().split()
    assert _get_python_env(Path(directory)).dependencies == requirements
    assert len(requirements) > 3

    assert [garbage.run_id for garbage in gc("few", delete=True).runs] == [loser.run_id]
    assert not server_project.client.list_artifacts(loser.run_id, "model")
