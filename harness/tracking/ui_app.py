"""MLflow's server app, whose page also runs `keep_view.js`. `harness ui` serves it.

`pyproject.toml` exposes it to `mlflow server --app-name` as an `mlflow.app` entry point.
"""

from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any


def create_app() -> Any:
    """Replace only the index page, so that MLflow's checks of hosts and origins still apply."""
    from mlflow.server import app as flask_app
    from mlflow.server.fastapi_app import app

    script = files("harness.tracking").joinpath("keep_view.js").read_text("utf-8")
    with suppress(Exception):  # if a later MLflow serves its page differently, leave it unchanged
        endpoint, _ = flask_app.url_map.bind("").match("/")
        html = Path(flask_app.static_folder, "index.html").read_text("utf-8")
        page = html.replace("</head>", f"<script>{script}</script></head>", 1)
        flask_app.view_functions[endpoint] = lambda: page
    return app
