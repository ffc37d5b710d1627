"""The plot of each job's score over commits."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.analysis.settings import format_name, group_by
from harness.gate.history import HistoryPoint
from harness.utils.plot_style import (
    TEXT_COLOR,
    add_caption,
    add_legend,
    create_figure,
    get_color,
    get_marker,
    truncate_label,
)

MAX_PANELS = 6
MAX_TRACKS_PER_PANEL = 10
MAX_TICKS = 20
MAX_LABEL_LENGTH = 36

Track = Sequence[HistoryPoint]


def plot_score_history(title: str, commits: Sequence[str], tracks: Sequence[Track]) -> Figure:
    """Plot `tracks` over `commits`, with a panel for each dataset and metric."""
    groups = group_by(tracks, lambda track: "{0.dataset}: {0.metric}".format(track[-1].outcome.job))
    panels = {label: groups[label][:MAX_TRACKS_PER_PANEL] for label in list(groups)[:MAX_PANELS]}
    figure, all_axes = create_figure(1, len(panels), size=(9, 1.4 + 2.3 * len(panels)), sharex=True)
    for axes, (label, panel_tracks) in zip(all_axes, panels.items(), strict=True):
        for series_index, track in enumerate(panel_tracks):
            _draw_track(axes, track, series_index)
        axes.set_ylabel(truncate_label(label, MAX_LABEL_LENGTH))
        axes.margins(y=0.12)
        jobs = [track[-1].outcome.job for track in panel_tracks]
        names = [format_name(job.algorithm, job.swept) for job in jobs]
        add_legend(axes, list(axes.lines), names, MAX_LABEL_LENGTH)

    drawn_tracks = [track for panel_tracks in panels.values() for track in panel_tracks]
    changed = {p.checkpoint_index for track in drawn_tracks for p in track if p.has_changed}
    ticks = list(range(0, len(commits), math.ceil(len(commits) / MAX_TICKS)))
    if 0 < len(changed) <= MAX_TICKS < len(commits):
        ticks = sorted(changed)
    all_axes[-1].set_xticks(ticks, [commits[index] for index in ticks], rotation=45, ha="right")
    for index, text in zip(ticks, all_axes[-1].get_xticklabels(), strict=True):
        text.set_fontweight("bold" if index in changed else "normal")
    note = "A ring marks a change that exceeds the default tolerance."
    if len(drawn_tracks) < len(tracks):
        note += f" {len(tracks) - len(drawn_tracks):,} more jobs are not drawn."
    add_caption(figure, title, note)
    return figure


def _draw_track(axes: Axes, track: Track, series_index: int) -> None:
    """Draw `track` on `axes`. Each point is joined to its ancestor, so that branches fork."""
    metric = track[-1].outcome.job.metric
    scores: dict[int | None, float | None] = {
        point.checkpoint_index: point.outcome.job.scores.get(metric) for point in track
    }
    # None becomes NaN, which separates the line segments.
    indices = [i for point in track for i in (point.ancestor_index, point.checkpoint_index, None)]
    x, y = np.array([indices, list(map(scores.get, indices))], dtype=float)
    axes.plot(x, y, color=get_color(series_index), marker=get_marker(series_index), markersize=4.5)
    changed = [point.checkpoint_index for point in track if point.has_changed]
    x, y = np.array([changed, [scores[index] for index in changed]], dtype=float)
    axes.scatter(x, y, s=150, facecolors="none", edgecolors=TEXT_COLOR, zorder=3)
