"""What `workspace.yaml` loads: the datasets of ME2VEC_HOME and of the file ME2VEC_CONFIG."""

import os

from me2vec_pipeline.defs.factory import build_definitions
from me2vec_pipeline.garbage import collect_rarely

collect_rarely()
defs = build_definitions(config=os.environ.get("ME2VEC_CONFIG"))
