"""The result of `harness.compare`."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from harness.analysis import Analysis, Verdict, analyze_runs
from harness.core.dataset import Finding
from harness.core.run import Run
from harness.reporting.artifacts import ReportArtifacts
from harness.reporting.blocks import Block, Document, Image, Paragraph
from harness.reporting.document import build_report
from harness.reporting.json_output import build_leaderboard_rows, render_json
from harness.reporting.result import DocumentResult
from harness.reporting.sections.base import ReportContext
from harness.utils.files import write_file
from harness.utils.formatting import format_count

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from harness.tracking.location import StoreLocation

MAX_LINKED_RUNS = 4


class Comparison(DocumentResult):
    """The verdicts, findings, leaderboard and figures of one experiment.

    pandas, Matplotlib and Jinja are imported only by the methods that need them.

    Args:
        name: The experiment's name.
        runs: The runs to compare.
        metric: The ranking metric, if `analysis` is None.
        links: URLs in the MLflow UI, by label.
        read_artifacts: Loads the artifacts that the HTML report uses.
        analysis: Defaults to the analysis of the current runs among `runs`.
    """

    def __init__(
        self,
        name: str,
        runs: Sequence[Run],
        metric: str | None = None,
        links: Mapping[str, str] | None = None,
        read_artifacts: Callable[[], ReportArtifacts] = ReportArtifacts,
        analysis: Analysis | None = None,
    ) -> None:
        self.name = name
        self.runs = tuple(runs)
        self.analysis = self._experiment_analysis = analysis or analyze_runs(self.runs, metric)
        self.links = links or {}
        self.is_served = bool(links)  # whether an MLflow UI is running at `links`
        self.frames: Mapping[str, Any] = {}  # in-memory tables by dataset, for a refit
        self._read_artifacts = read_artifacts

    def attach_store(self, location: StoreLocation, experiment_id: str) -> Self:
        """Link to `experiment_id` in the MLflow UI, and lazily read artifacts from `location`."""
        from harness.tracking import server, views
        from harness.tracking.store import open_store

        def read_artifacts() -> ReportArtifacts:
            from harness.api.results.report_artifacts import read_report_artifacts

            with open_store(location) as store:
                return read_report_artifacts(store, experiment_id, self.analysis, urls.get_run_url)

        run_ids = dict.fromkeys(
            entry.run.run_id
            for ranking in self.analysis.rankings[:1]
            for entry in (
                ranking.recommended,
                *ranking.best_by_algorithm.values(),
                *ranking.scored[:MAX_LINKED_RUNS],
            )
            if entry is not None and not entry.is_dummy
        )
        ui_url = server.find_ui_url(location)
        base_url = ui_url or server.format_ui_url(server.DEFAULT_PORT)
        urls = views.ExperimentUrls(base_url, experiment_id)
        has_several_datasets = len(self._experiment_analysis.rankings) > 1
        self.links = urls.get_links([*run_ids][:MAX_LINKED_RUNS], has_several_datasets)
        self.is_served = ui_url is not None
        self._read_artifacts = read_artifacts
        return self

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        return self.analysis.verdicts

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.analysis.findings

    @property
    def leaderboard(self) -> pd.DataFrame:
        """One row for each job, averaged over its seeds, best first within each dataset."""
        import pandas as pd

        rows, columns = build_leaderboard_rows(self.analysis)
        table = pd.DataFrame(rows, columns=columns)
        for name in columns:
            # 1 and 1.0 are different settings, so a missing value must not convert 1 to a float.
            types = {type(row[name]) for row in rows if row.get(name) is not None}
            if int in types:
                dtype = "Int64" if types == {int} else object
                table[name] = pd.Series([row.get(name) for row in rows], dtype=dtype)
        return table

    @cached_property
    def model(self) -> Any:
        """The recommended run's fitted scikit-learn pipeline, from raw rows to predictions."""
        from harness.inference.run_lookup import find_run
        from harness.inference.stored_model import read_or_refit_model
        from harness.reporting.console import print_messages
        from harness.tracking.store import open_existing_store

        with open_existing_store() as store:
            run = find_run(store, self)
            with print_messages(quiet=True):
                stored_model = read_or_refit_model(store, run, self.frames.get(run.dataset))
        return stored_model.load().pipeline

    def figures(self) -> dict[str, Figure]:
        """Draw the figures that apply to the swept axes, and return them by name."""
        from harness.reporting.figures import draw_figures

        return draw_figures(self.analysis)

    def save_figures(self, directory: str | Path) -> list[Path]:
        """Write each figure to `directory` as a vector PDF, with embedded fonts and no title."""
        from harness.utils.plot_style import render_pdf

        files = {Path(directory, f"{name}.pdf"): figure for name, figure in self.figures().items()}
        for path, figure in files.items():
            write_file(path, render_pdf(figure))
        return list(files)

    def render(self, format: str = "table") -> str:
        """Return the comparison as text in `format`: "table", "md", "csv", "json" or "latex"."""
        if format == "csv":
            from harness.reporting.renderers.spreadsheet import render_csv

            return render_csv(self.leaderboard)
        if format == "json":
            return render_json(self.analysis)
        return super().render(format)

    def render_files(self) -> dict[str, bytes]:
        """Return each figure as a PNG, and the HTML report, by file name."""
        files = {name: image.content for name, image in self._images[0].items()}
        return {**files, "report.html": self.html().encode()}

    def _build_document(self, format: str) -> Document:
        if format != "html":
            links = self.links if self.is_served else {}
            return build_report(ReportContext(self.analysis, format), self.name, links)
        images, omitted_count = self._images
        figures: list[Block] = [*images.values()]
        if omitted_count:
            note = (
                f"{format_count(omitted_count, 'more figure')} not drawn, to limit the page size."
            )
            figures.append(Paragraph(note, tone="note"))
        context = ReportContext(self.analysis, format, figures, self._artifacts)
        return build_report(context, self.name, self.links)

    @cached_property
    def _artifacts(self) -> ReportArtifacts:
        return self._read_artifacts()

    @cached_property
    def _images(self) -> tuple[dict[str, Image], int]:
        from harness.reporting.figures import draw_images

        return draw_images(self.analysis)
