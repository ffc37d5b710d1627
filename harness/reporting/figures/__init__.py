"""Selects and draws the figures of an analysis."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, zip_longest

from matplotlib.figure import Figure

from harness.analysis.results import Analysis, Ranking
from harness.reporting.blocks import Image
from harness.reporting.figures import benchmark, curves, heat_map, logged_metrics, overall
from harness.reporting.figures.axes import Chart
from harness.utils.plot_style import apply_mobile_layout, configure_text_rendering, render_png

# Each source of charts, with the maximum number that one experiment gets from it.
_ANALYSIS_CHARTS: dict[Callable[[Analysis], Iterator[Chart]], int] = {
    benchmark.iter_benchmark_charts: 2,
    curves.iter_trend_charts: 3,
}
_RANKING_CHARTS: dict[Callable[[Ranking], Iterator[Chart]], int] = {
    overall.iter_elbow_charts: 4,
    curves.iter_learning_charts: 3,
    curves.iter_validation_charts: 8,
    heat_map.iter_heat_maps: 3,
    logged_metrics.iter_overfitting_charts: 3,
    logged_metrics.iter_step_charts: 4,
    curves.iter_coefficient_charts: 3,
    overall.iter_cost_charts: 3,
}
MAX_NAME_LENGTH = 80
WIDE_FIGURE_INCHES = 8.5


def draw_figures(analysis: Analysis) -> dict[str, Figure]:
    charts, _ = _select_charts(analysis)
    figures = {name: chart.draw(chart.title) for name, chart in charts.items()}
    for figure in figures.values():
        with configure_text_rendering(figure):  # persists, for when the user saves the figure
            pass
    return figures


def draw_images(analysis: Analysis) -> tuple[dict[str, Image], int]:
    """Return the figures of `analysis` as PNG images by file name, and the number omitted."""
    charts, omitted_count = _select_charts(analysis)
    images = {}
    for name, chart in charts.items():
        figure = chart.draw(chart.title)
        content = render_png(figure)
        is_wide = figure.get_figwidth() > WIDE_FIGURE_INCHES
        note = " ".join(figure.get_supxlabel().split())
        apply_mobile_layout(figure)
        images[f"{name}.png"] = Image(
            chart.title, content, is_wide=is_wide, mobile_content=render_png(figure), note=note
        )
    return images, omitted_count


def _select_charts(analysis: Analysis) -> tuple[dict[str, Chart], int]:
    """Return the charts of `analysis` by a valid file name, and the number omitted."""
    groups = [(list(source(analysis)), limit) for source, limit in _ANALYSIS_CHARTS.items()]
    for source, limit in _RANKING_CHARTS.items():
        # Round-robin, so that every dataset gets one chart before any gets a second.
        interleaved = chain.from_iterable(zip_longest(*map(source, analysis.rankings)))
        groups.append(([chart for chart in interleaved if chart], limit))
    selected = {}
    name_counts: Counter[str] = Counter()
    for chart in (chart for charts, limit in groups for chart in charts[:limit]):
        name = "-".join(re.findall(r"[a-z0-9_]+", chart.name.lower()))[:MAX_NAME_LENGTH]
        name_counts[name] += 1
        if name_counts[name] > 1:
            name += f"--{name_counts[name]}"
        selected[name] = chart
    return selected, sum(len(charts) for charts, _ in groups) - len(selected)
