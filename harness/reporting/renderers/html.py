"""Renders a document as a self-contained HTML page, or as a fragment for a notebook."""

import base64
from functools import cache
from typing import Any

import jinja2

from harness.reporting.blocks import Document, Table
from harness.reporting.renderers import svg


def render_page(document: Document) -> str:
    return _get_environment().get_template("page.html").render(document=document)


def render_fragment(document: Document) -> str:
    return _get_environment().get_template("fragment.html").render(document=document)


def _to_data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _is_http_url(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _serialize_table(table: Table) -> dict[str, Any]:
    """Return the data of `table` for report.js. Each distinct setting is stored once."""
    indices: dict[str, int] = {}
    details = [
        [
            [indices.setdefault(setting, len(indices)) for setting in detail.settings],
            detail.command,
            detail.url if _is_http_url(detail.url) else "",
            [
                [image.title, _to_data_url(image.content, image.media_type)]
                for image in detail.images
            ],
        ]
        for detail in table.row_details
    ]
    return {
        "rows": table.rows,
        "highlightedRows": list(table.highlighted_rows),
        "details": details,
        "settings": list(indices),
    }


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals["svg"] = svg
    environment.tests["http_url"] = _is_http_url
    environment.filters |= {
        "data_url": _to_data_url,
        "serialize_table": _serialize_table,
        "type_name": lambda block: type(block).__name__,
    }
    return environment
