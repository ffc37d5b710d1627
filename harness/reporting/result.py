"""The base class of the result objects that render as documents."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from rich.console import Console

from harness.core.errors import InputError, suggest_choice
from harness.reporting import FORMATS
from harness.reporting.blocks import Document
from harness.reporting.renderers.latex import render_latex
from harness.reporting.renderers.markdown import render_markdown
from harness.reporting.renderers.terminal import print_document, render_text

_RENDERERS: dict[str, Callable[[Document], str]] = {
    "table": render_text,
    "md": render_markdown,
    "latex": render_latex,
}


class DocumentResult(ABC):
    """A result with terminal, notebook, HTML, Markdown and LaTeX views of one document."""

    @abstractmethod
    def _build_document(self, format: str) -> Document:
        """Return the document for `format`: "html", "md", "latex" or "table" (notebooks too)."""

    def print(self, console: Console | None = None) -> None:
        print_document(self._build_document("table"), console or Console())

    def render(self, format: str = "table") -> str:
        """Return the result as text in `format`: "table", "md" or "latex"."""
        if format not in _RENDERERS:
            message = f"There is no format '{format}'. {suggest_choice(format, FORMATS)}"
            raise InputError(message, code="unknown-format")
        return _RENDERERS[format](self._build_document(format))

    def html(self) -> str:
        """Return a self-contained HTML page."""
        from harness.reporting.renderers.html import render_page

        return render_page(self._build_document("html"))

    def __repr__(self) -> str:
        return self.render().rstrip()

    def _repr_html_(self) -> str:
        from harness.reporting.renderers.html import render_fragment

        return render_fragment(self._build_document("table"))
