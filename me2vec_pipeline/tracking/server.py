"""MLflow's server, opening in its model-training view: `mlflow server --app-name me2vec`.

MLflow starts in its GenAI view, where these experiments look empty. It keeps the choice of view in
the browser and has no setting for it, so the first page makes the choice if the user has made none.
"""

from pathlib import Path

from mlflow.server import app as pages
from mlflow.server.fastapi_app import create_fastapi_app

_CHOICE = """<script>localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"'</script>"""


def _first_page() -> str:
    page = Path(pages.static_folder or "", "index.html").read_text(encoding="utf-8")
    return page.replace("</head>", f"{_CHOICE}</head>")


pages.view_functions["serve"] = _first_page
app = create_fastapi_app(pages)
