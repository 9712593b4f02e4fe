"""MLflow's server, set up for these experiments: `mlflow server --app-name me2vec`.

MLflow starts in its GenAI view, where the experiments look empty, and lists runs without their
scores. It keeps both choices in the browser and has no setting for them, so the first page makes
them where the user has made none.
"""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from jinja2.utils import htmlsafe_json_dumps
from mlflow import MlflowClient
from mlflow.server import app as pages
from mlflow.server.fastapi_app import create_fastapi_app

from me2vec_pipeline.tracking.naming import HEADLINE

_RECENT_RUNS, _LETTER_WIDTH = 20, 6


def _choices() -> dict[str, Any]:
    """Values for the browser's storage, by MLflow's own keys."""
    client = MlflowClient()  # `mlflow server` gives its workers its store as MLFLOW_TRACKING_URI
    choices: dict[str, Any] = {
        "mlflow.workflowType_v1": "machine_learning",
        "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": True,
    }
    for experiment in client.search_experiments(filter_string="name LIKE 'me2vec/%'"):
        number = experiment.experiment_id
        runs = client.search_runs([number], "tags.job LIKE '%'", max_results=_RECENT_RUNS)
        names = {name for run in runs for name in run.data.metrics if name.startswith(HEADLINE)}
        if columns := [f"metrics.`{name}`" for name in sorted(names) if "baseline" not in name]:
            choices[f'MLflowLocalStorage-1.1-ExperimentPage-["{number}"]-ReactComponentState'] = {
                "selectedColumns": columns,
                "columnOrder": [
                    "attributes.`Run Name`",
                    "runDateAndNestInfo",
                    *columns,
                    "duration",
                ],
                "columnWidths": {"attributes.`Run Name`": 300}
                | {column: _LETTER_WIDTH * len(column) for column in columns},
            }
    return choices


def _first_page() -> str:
    page = Path(pages.static_folder or "", "index.html").read_text(encoding="utf-8")
    choices = htmlsafe_json_dumps([[key, json.dumps(value)] for key, value in _choices().items()])
    script = f"<script>for (const [key, value] of {choices}) localStorage[key] ??= value</script>"
    hidden = "<style>[data-assistant-ui] { display: none !important }</style>"
    return page.replace("</head>", f"{script}{hidden}</head>")


pages.view_functions["serve"] = _first_page
app = create_fastapi_app(pages)


@app.middleware("http")
async def _without_assistant(
    request: Request, answer: Callable[[Request], Awaitable[Response]]
) -> Response:
    """MLflow's assistant would send runs to a language model, and has no switch."""
    if "/mlflow/assistant/" in request.url.path:
        return Response(status_code=404)
    return await answer(request)
