"""The HTML report in Chromium."""

import pytest

from harness.api.results.comparison import Comparison
from harness.reporting.artifacts import ReportArtifacts
from harness.utils.plot_style import create_figure, render_png
from tests.support.browser import open_browser
from tests.support.runs import make_axis_runs, make_failed_run, make_run

pytestmark = pytest.mark.slow

MARKUP = '</script><b id="injected">{{ 1 }}'
RUNS_URL = "http://127.0.0.1:5000/#/experiments/1"
DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 390, "height": 600}


@pytest.fixture(scope="module")
def browser_page():
    with open_browser() as page:
        yield page


@pytest.fixture
def page(browser_page):
    """A desktop page, which fails the test on a script error or an external request."""
    browser_page.set_viewport_size(DESKTOP)
    browser_page.script_errors.clear()
    browser_page.blocked_urls.clear()
    yield browser_page
    assert browser_page.script_errors == []
    assert browser_page.blocked_urls == []


@pytest.fixture(scope="module")
def markup_comparison():
    """A comparison with `MARKUP` as its name, a dataset's name, a setting and an error."""
    runs = make_axis_runs("a", "x", [MARKUP, "b"], [0.9, 0.8], dataset=MARKUP)
    files = {"confusion_matrix.png": render_png(create_figure()[0]), "notes.txt": b""}
    artifacts = ReportArtifacts(
        plots={runs[0].run_id: files}, get_run_url=lambda run_id: f"http://127.0.0.1:5000/{run_id}"
    )
    runs.append(make_failed_run(error=MARKUP))
    return Comparison(MARKUP, runs, links={"Runs": RUNS_URL}, read_artifacts=lambda: artifacts)


def open_report(page, directory, comparison):
    path = directory / "report.html"
    path.write_bytes(comparison.render_files()["report.html"])
    page.goto(path.as_uri())


def read_column(page, number):
    return page.locator(f".leaderboard tbody td:nth-child({number})").all_inner_texts()


def test_report_displays_markup_as_text(page, tmp_path, markup_comparison):
    open_report(page, tmp_path, markup_comparison)

    assert page.locator("main h2").first.inner_text() == f"Use a x={MARKUP}."
    assert read_column(page, 2) == [f"a x={MARKUP}", "a x=b"]
    assert MARKUP in page.locator("#failed").inner_text()
    assert page.locator("#injected").count() == 0


def test_report_embeds_images_and_links(page, tmp_path, markup_comparison):
    open_report(page, tmp_path, markup_comparison)

    assert page.get_by_role("link", name="Runs").get_attribute("href") == RUNS_URL
    assert page.locator("#diagnostics img").get_attribute("alt") == "confusion matrix"
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3


def test_leaderboard_row_expands(page, tmp_path, markup_comparison):
    open_report(page, tmp_path, markup_comparison)

    page.locator(".toggle").first.click()

    detail = page.locator(".detail")
    run_id = markup_comparison.runs[0].run_id
    assert f"algorithm.x={MARKUP}" in detail.inner_text()
    assert detail.locator("img").count() == 1
    assert detail.get_by_role("link").get_attribute("href").endswith(run_id)


def test_leaderboard_in_narrow_sandboxed_frame(page):
    runs = make_axis_runs(
        "tree", "max_depth", [2, 4, 8], [0.7, 0.9, 0.8], metric="balanced_accuracy"
    )
    report = Comparison("x", runs).html()
    page.set_viewport_size(PHONE)
    page.set_content('<body style="margin:0"><iframe sandbox="allow-scripts" width=386 height=500>')
    page.evaluate("html => { document.querySelector('iframe').srcdoc = html }", report)
    frame = page.frame_locator("iframe")

    frame.get_by_role("link", name="Leaderboard").click()
    assert abs(frame.locator("#leaderboard").bounding_box()["y"]) < 40
    assert frame.locator(".leaderboard .scroll").evaluate("e => e.scrollWidth <= e.clientWidth")

    frame.get_by_role("searchbox").fill("tree 0")  # every run id contains "0"
    assert frame.get_by_role("status").inner_text() == "Showing 0 of 0"


def test_large_leaderboard_sorts_and_filters(page, tmp_path):
    runs = [make_run("a", -3.0 * i, {"x": i}) for i in range(10_000)]
    open_report(page, tmp_path, Comparison("big", runs))
    assert page.get_by_role("status").inner_text() == "Showing 25 of 10,000"

    page.get_by_role("button", name="val_accuracy").click()
    assert read_column(page, 1)[:2] == ["10000", "9999"]

    page.get_by_role("button", name="val_accuracy").click()
    page.get_by_role("button", name="Show more").click()
    assert read_column(page, 1) == [str(rank) for rank in range(1, 226)]

    page.get_by_role("searchbox").fill("X=777")
    assert read_column(page, 2) == ["a x=777", *(f"a x=777{digit}" for digit in range(10))]


def test_report_with_only_failures(page, tmp_path):
    open_report(page, tmp_path, Comparison("none", [make_failed_run()]))

    assert "No job has finished" in page.locator("#answer").inner_text()


@pytest.mark.filterwarnings("error:constrained_layout")
def test_phone_layout_fits_width(page, tmp_path):
    runs = [
        make_run(f"algorithm_{i}", 0.9 - i / 50, dataset=name)
        for name in ("one", "two")
        for i in range(7)
    ]
    wide_plot = render_png(create_figure(size=(9, 2))[0])
    artifacts = ReportArtifacts(plots={runs[0].run_id: {"wide.png": wide_plot}})
    count_overflows = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).length"
    get_scales = "images => images.map(image => image.width / image.naturalWidth)"
    page.set_viewport_size(PHONE)
    open_report(page, tmp_path, Comparison("x", runs, read_artifacts=lambda: artifacts))

    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.locator("html, .scroll, figure").evaluate_all(count_overflows) == 0
    assert min(page.locator("#figures img").evaluate_all(get_scales)) > 0.8

    page.get_by_alt_text("wide").click()
    assert page.get_by_alt_text("wide").evaluate_all(get_scales) == [1]
