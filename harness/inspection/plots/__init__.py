"""The plots of one fitted job.

The plot `name` is the function `plot_<name>` of the module that `PLOTS` lists for it. The modules
are imported on first use, so that validating plot names does not import matplotlib.
"""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.core.dataset import Task
from harness.core.errors import suggest_choice

if TYPE_CHECKING:
    from harness.inspection.context import InspectionContext
    from harness.inspection.plots.layers import Plot

_CLASSIFICATION = (Task.CLASSIFICATION,)
_REGRESSION = (Task.REGRESSION,)
_SUPERVISED = (Task.CLASSIFICATION, Task.REGRESSION)
# Plot name: (module, supported tasks).
PLOTS: dict[str, tuple[str, tuple[Task, ...]]] = {
    "confusion_matrix": ("confusion", _CLASSIFICATION),
    "roc": ("classification", _CLASSIFICATION),
    "precision_recall": ("classification", _CLASSIFICATION),
    "calibration": ("classification", _CLASSIFICATION),
    "class_probabilities": ("classification", _CLASSIFICATION),
    "sigmoid": ("classification", _CLASSIFICATION),
    "decision_regions": ("boundaries", _CLASSIFICATION),
    "svm_margins": ("boundaries", _CLASSIFICATION),
    "predicted_vs_actual": ("regression", _REGRESSION),
    "residuals": ("regression", _REGRESSION),
    "fitted_curve": ("regression", _REGRESSION),
    "coefficients": ("weights", _SUPERVISED),
    "impurity_importance": ("weights", _SUPERVISED),
    "permutation_importance": ("weights", _SUPERVISED),
    "tree": ("tree", _SUPERVISED),
    "oob_curve": ("training_curves", _SUPERVISED),
    "loss_curve": ("training_curves", _SUPERVISED),
    "network_weights": ("weights", _SUPERVISED),
    "clusters": ("clusters", (Task.CLUSTERING,)),
    "kmeans_animation": ("clusters", (Task.CLUSTERING,)),
    "explained_variance": ("decomposition", (Task.DECOMPOSITION,)),
    "components": ("decomposition", (Task.DECOMPOSITION,)),
    "data_overview": ("overview", tuple(Task)),
}
PLOT_NAMES = tuple(PLOTS)
DEFAULT_PLOTS = {
    Task.CLASSIFICATION: "confusion_matrix",
    Task.REGRESSION: "predicted_vs_actual",
    Task.CLUSTERING: "clusters",
    Task.DECOMPOSITION: "explained_variance",
}


class PlotNotApplicableError(Exception):
    """The plot does not apply to the job. The message is the requirement that it does not meet."""


def build_plot(context: InspectionContext, name: str) -> Plot:
    """Build the plot `name` for the fitted job in `context`."""
    if name not in PLOTS:
        raise ValueError(f"Unknown plot '{name}'. {suggest_choice(name, PLOT_NAMES)}")
    module_name, tasks = PLOTS[name]
    if context.job.task not in tasks:
        raise PlotNotApplicableError(f"a {' or '.join(tasks)} job")
    module = importlib.import_module(f"{__name__}.{module_name}")
    return getattr(module, f"plot_{name}")(context)


def render_plots(
    context: InspectionContext, names: Sequence[str]
) -> tuple[dict[str, bytes], list[str]]:
    """Render the plots `names`, which may include "auto" and "all".

    Returns:
        The content of each image by file name, and a warning for each plot that failed, or that
        was requested by name and does not apply.
    """
    aliases = {"auto": (DEFAULT_PLOTS[context.job.task],), "all": PLOT_NAMES}
    files: dict[str, bytes] = {}
    warnings = []
    for name in dict.fromkeys(plot for alias in names for plot in aliases.get(alias, (alias,))):
        from harness.inspection.plots.layers import render_file

        try:
            extension, content = render_file(build_plot(context, name))
            files[f"{name}.{extension}"] = content
        except PlotNotApplicableError as requirement:
            if name in names:
                warnings.append(f"PlotWarning: {name} was skipped: it needs {requirement}.")
        except Exception as error:  # A failed plot must not discard the fitted model.
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            warnings.append(f"PlotWarning: {name} could not be drawn: {cause}")
    return files, warnings
