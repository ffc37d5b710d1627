"""The plot of a decision tree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.core.dataset import Role
from harness.inspection.context import InspectionContext
from harness.inspection.estimator_attributes import describe_input_scale, get_input_names
from harness.inspection.plots import PlotNotApplicableError
from harness.inspection.subsets import get_numeric_roles
from harness.utils.feature_names import get_source_column
from harness.utils.formatting import format_count
from harness.utils.plot_style import (
    MUTED_COLOR,
    TEXT_COLOR,
    add_caption,
    create_figure,
    get_color,
    lighten_color,
    truncate_label,
)

MAX_SPLITS = 13
MAX_DEPTH = 7
FONT_SIZE = 8
INCHES_PER_CHARACTER = 0.068
TEXT_STYLE: dict[str, Any] = {"ha": "center", "fontsize": FONT_SIZE, "color": TEXT_COLOR}


@dataclass
class _Node:
    lines: list[str]
    color: np.ndarray
    children: tuple[_Node, ...] = ()  # left (true), then right (false)
    child_offset: float = 0.0  # horizontal, in inches; set by `_compute_layout`


def plot_tree(context: InspectionContext) -> Figure:
    tree = getattr(context.estimator, "tree_", None)
    if tree is None:
        raise PlotNotApplicableError("a single decision tree")
    splits = _select_splits(tree)
    root = _build_nodes(context, splits)
    left_edges, right_edges = _compute_layout(root)
    width = max(max(right_edges) - min(left_edges), 5.5)
    center = (min(left_edges) + max(right_edges)) / 2
    level_count = len(left_edges)
    figure, (axes,) = create_figure(size=(width + 0.3, level_count + 0.9))
    axes.set(xlim=(center - width / 2, center + width / 2), ylim=(level_count - 0.5, -0.5))
    axes.set_axis_off()
    _draw_node(axes, root, 0.0, 0)
    notes = ["The left branch is yes."]
    if len(splits) < tree.n_leaves - 1:
        notes.append(
            f"The {len(splits)} of {tree.n_leaves - 1:,} splits with the most rows; … marks more."
        )
    if context.inverse_transform is None:
        notes.append(f"Thresholds are on {describe_input_scale(context)}.")
    add_caption(figure, f"Decision tree: depth {tree.max_depth}, {tree.n_leaves:,} leaves", *notes)
    return figure


def _select_splits(tree: Any) -> set[int]:
    """Select the splits of `tree` to draw, best-first by their number of rows."""
    splits: set[int] = set()
    frontier = {0: 0} if tree.node_count > 1 else {}  # the depth of each candidate
    while frontier and len(splits) < MAX_SPLITS:
        index = max(frontier, key=lambda candidate: tree.n_node_samples[candidate])
        splits.add(index)
        child_depth = frontier.pop(index) + 1
        for child in (tree.children_left[index], tree.children_right[index]):
            if tree.children_left[child] >= 0 and child_depth < MAX_DEPTH:
                frontier[child] = child_depth
    return splits


def _build_nodes(context: InspectionContext, splits: set[int]) -> _Node:
    """Return the root of the estimator's tree, expanded at the node indices `splits`."""
    tree = context.estimator.tree_
    classes = context.dataset.classes
    names = get_input_names(context, tree.n_features)
    values = tree.value[:, 0]

    def build_node(index: int) -> _Node:
        value = values[index]
        if classes:
            class_index = int(context.class_indices[value.argmax()])
            prediction = f"{truncate_label(classes[class_index], 16)} ({value.max():.0%})"
            color = lighten_color(get_color(class_index), 0.5 * value.max())
        else:
            prediction = f"mean {value[0]:.4g}"
            strength = (value[0] - values.min()) / (np.ptp(values) or 1)
            color = lighten_color(get_color(0), 0.5 * strength)
        node = _Node([prediction, format_count(tree.n_node_samples[index], "row")], color)
        if index in splits:
            node.lines[:0] = _format_condition(
                context, names, tree.feature[index], tree.threshold[index]
            )
            node.children = (
                build_node(tree.children_left[index]),
                build_node(tree.children_right[index]),
            )
        elif tree.children_left[index] >= 0:
            node.lines.append("…")
        return node

    return build_node(0)


def _format_condition(
    context: InspectionContext, names: list[str], feature_index: int, threshold: float
) -> tuple[str, str]:
    """Format `names[feature_index] <= threshold` as two lines, in original units if possible."""
    name = names[feature_index]
    dataset = context.dataset
    source = get_source_column(name, set(dataset.features.columns))
    roles = {column.name: column.role for column in dataset.columns}
    if roles.get(source) is Role.CATEGORY and name.startswith(f"{source}="):
        return truncate_label(source, 22), f"is not {truncate_label(name[len(source) + 1 :], 15)}"
    label = truncate_label(name, 22)
    if not np.isfinite(threshold):
        return label, "is not missing"
    if context.inverse_transform is not None and name in dataset.features:
        row = np.zeros((1, len(names)))
        row[0, feature_index] = threshold
        threshold = context.inverse_transform(row)[name].iloc[0]
        if name not in get_numeric_roles(dataset):
            return label, f"≤ {str(threshold).removesuffix(' 00:00:00')}"
    return label, f"≤ {threshold:.6g}"


def _compute_layout(node: _Node) -> tuple[list[float], list[float]]:
    """Set each `child_offset` so that the subtrees of `node` just touch.

    Return the left and right edges of each level, in inches from the center of `node`.
    """
    half_width = max(map(len, node.lines)) * INCHES_PER_CHARACTER / 2 + 0.14
    if not node.children:
        return [-half_width], [half_width]
    (first_left, first_right), (second_left, second_right) = map(_compute_layout, node.children)
    offset = max(right - left for right, left in zip(first_right, second_left, strict=False)) / 2
    node.child_offset = offset
    left = [x - offset for x in first_left] + [x + offset for x in second_left[len(first_left) :]]
    right = [x + offset for x in second_right] + [
        x - offset for x in first_right[len(second_right) :]
    ]
    return [-half_width, *left], [half_width, *right]


def _draw_node(axes: Axes, node: _Node, x: float, level: int) -> None:
    box = {"boxstyle": "round,pad=0.35", "fc": node.color, "ec": MUTED_COLOR, "linewidth": 0.8}
    axes.text(x, level, "\n".join(node.lines), va="center", bbox=box, **TEXT_STYLE)
    for child, sign, label in zip(node.children, (-1, 1), ("yes", "no"), strict=False):
        child_x = x + sign * node.child_offset
        y = [level, level + 0.5, level + 0.5, level + 1]
        axes.plot([x, x, child_x, child_x], y, color=MUTED_COLOR, linewidth=0.8)
        if level == 0:
            axes.text(child_x, 0.47, label, va="bottom", **TEXT_STYLE)
        _draw_node(axes, child, child_x, level + 1)
