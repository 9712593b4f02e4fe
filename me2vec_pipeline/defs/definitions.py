"""What `workspace.yaml` loads: the datasets of ME2VEC_HOME and of the file ME2VEC_CONFIG."""

import os

from me2vec_pipeline.defs.factory import (
    build_definitions,
    configured_executor,
    known_datasets,
)
from me2vec_pipeline.storage.home import Home

defs = build_definitions(
    known_datasets(Home.locate(), os.environ.get("ME2VEC_CONFIG")), configured_executor()
)
