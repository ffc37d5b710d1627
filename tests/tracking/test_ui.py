"""The real MLflow UI, in a real browser, on the links that harness prints."""

import os
import re
import socket
from contextlib import contextmanager

import pytest
import requests
from playwright.sync_api import expect

import harness
from tests.support.browser import open_browser
from tests.support.error_codes import raises_code
from tests.support.server import HOST, find_free_port
from tests.support.stores import find_store_faults

pytestmark = pytest.mark.slow


SWEEP = ("dataset=wine", "algorithm=knn,logistic,dummy", "grid=quick", "name=wine")
expect.set_options(timeout=60_000)


@contextmanager
def start_ui(project):
    port = find_free_port()
    server = project.start_harness("ui", "--port", port)
    try:
        line = server.stdout.readline()
        assert "http://" in line, server.stderr.read()
        yield port, line.split()[-1]
    finally:
        server.terminate()
        server.communicate()
    with socket.socket() as probe:
        assert probe.connect_ex((HOST, port)) != 0


def save_screenshot(page, name):
    if directory := os.environ.get("HARNESS_SCREENSHOTS"):
        page.wait_for_timeout(2000)
        page.screenshot(path=f"{directory}/{name}.png")


def get_link_url(page, label):
    """Return the URL of the link `label` in the experiment's description."""
    return page.get_by_role("link", name=label, exact=True).get_attribute("href")


def test_ui_shows_and_registers_recommendation(project, monkeypatch):
    assert not harness.run(*SWEEP).is_served
    with open_browser(1900, 950) as page, start_ui(project) as (port, link):
        result = harness.compare("wine", log=True)
        (ranking,) = result.analysis.rankings
        assert result.is_served
        assert link == result.links["Runs"]
        page.goto(link)
        for column in ("harness.verdict", "val_balanced_accuracy"):
            expect(page.get_by_role("columnheader").filter(has_text=column).last).to_be_attached()
        expect(page.get_by_text(f"{len(ranking.entries) + 1} matching runs")).to_be_visible()
        verdicts = page.locator('.ag-cell[col-id="tags.`harness.verdict`"]')
        recommended = verdicts.filter(has_text="recommended")
        recommended_row = page.locator(f'[row-id="{ranking.recommended.run.run_id}"]')
        expect(recommended_row.locator('[col-id="tags.`harness.verdict`"]')).to_contain_text(
            "recommended"
        )
        save_screenshot(page, "runs")

        # A second sweep, through the server, supersedes the first one's runs.
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{HOST}:{port}")
        result = harness.run(*SWEEP, "dataset.drop=[proline]", "algorithm=logistic")
        (ranking,) = result.analysis.rankings
        count_label = page.get_by_text(f"{len(ranking.entries) + 1} matching runs")
        page.reload()
        expect(count_label).to_be_visible()
        expect(page.get_by_text(f"Use {ranking.recommended.name}.")).to_be_visible()
        expect(recommended).to_have_count(1)
        save_screenshot(page, "reloaded")

        page.get_by_role("columnheader").get_by_text("fit_seconds").last.click()
        expect(page).to_have_url(re.compile("orderByKey=[^&]*fit_seconds"))
        page.goto(link.partition("#")[0] + get_link_url(page, "its model"))
        page.get_by_role("button", name="Register model").click()
        page.get_by_role("dialog").get_by_role("combobox").click()
        page.get_by_text("Create New Model").last.click()
        page.get_by_placeholder("Input a model name").fill("chosen")
        page.get_by_role("dialog").get_by_role("button", name="Register").click()
        expect(page.get_by_role("dialog")).to_be_hidden()
        (version,) = project.client.search_model_versions()
        assert (version.name, version.run_id) == ("chosen", ranking.recommended.run.run_id)
        page.go_back()
        expect(count_label).to_be_visible()
        expect(recommended).to_have_count(1)
        expect(page).to_have_url(re.compile("orderByKey=[^&]*fit_seconds"))  # the user's own order
        save_screenshot(page, "back")

        page.goto(link.partition("#")[0] + get_link_url(page, "report"))
        frame = page.frame_locator("iframe#html")
        expect(
            frame.get_by_role("heading", name=f"Use {ranking.recommended.name}.")
        ).to_be_visible()
        save_screenshot(page, "report")

        page.goto(result.links["Charts"])
        expect(page.locator(".js-plotly-plot .scatterlayer .point").first).to_be_visible()
        page.goto(result.links["Top runs"])
        expect(page.get_by_text("Comparing 4 Runs").first).to_be_visible()

        run = f"{link.partition('?')[0]}/{ranking.best.run.run_id}"
        page.goto(f"{run}/artifacts/plots/confusion_matrix.png")
        page.wait_for_function(
            "[...document.images].some(i => i.src.startsWith('blob:') && i.naturalWidth > 300)"
        )

        # With a second data set each has a view, and Back goes from one's columns to the other's.
        harness.run("dataset=diabetes", "algorithm=ridge", "name=wine", "artifacts=none")
        headers = page.get_by_role("columnheader")
        page.goto("about:blank")  # the page keeps the experiment's tags until it is loaded again
        for view, column in (("-1", "train_r2"), ("-2", "train_balanced_accuracy")):
            page.goto(link + view)
            expect(headers.filter(has_text=column).last).to_be_attached()
        page.go_back()
        expect(headers.filter(has_text="train_r2").last).to_be_attached()
        expect(recommended).to_have_count(1)
        save_screenshot(page, "first-of-two")
        page.get_by_role("button", name="Exit shared view").first.click()
        expect(verdicts).to_have_count(0)
        assert page.blocked_urls == []
        response = requests.get(link, headers={"Host": "elsewhere.example"}, timeout=60)
        assert response.status_code == 403
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert not harness.compare("wine").is_served


def test_concurrent_sweeps_share_new_store(workspace):
    grid = ("algorithm=knn", "algorithm.n_neighbors=range(1,41)", "artifacts=all")
    sweeps = [workspace.start_harness("run", *grid, "executor.workers=1") for _ in range(2)]
    sweeps.append(workspace.start_harness("run", *grid, "executor.workers=1", "name=other"))
    assert any("Experiment other" in line for line in sweeps[-1].stderr)
    while not (workspace.directory / "mlruns" / "artifacts").exists():
        assert all(sweep.poll() is None for sweep in sweeps)
    with start_ui(workspace):
        sweeps.append(workspace.start_harness("run", *grid, "algorithm.n_neighbors=range(35,46)"))
        for sweep in sweeps:
            output = sweep.communicate()[1]
            assert sweep.returncode == 0, output
    assert find_store_faults(workspace.client, workspace.list_runs(), 45) == []
    assert find_store_faults(workspace.client, workspace.list_runs("other"), 40) == []


def test_ui_rejects_occupied_port(project):
    harness.run("algorithm=dummy", "artifacts=none")
    with socket.create_server((HOST, 0)) as listener:
        output = project.run_harness("ui", "--port", listener.getsockname()[1], expect=2)
    assert "--port" in output.stderr


def test_compare_without_store_creates_nothing(workspace):
    with raises_code("no-store"):
        harness.compare()
    assert list(workspace.directory.iterdir()) == []
