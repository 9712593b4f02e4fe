"""What `mlflow.pyfunc.load_model` calls. Logged models name this module, so it must not move."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from me2vec_pipeline.inference.api import ME2Vec


@dataclass(frozen=True)
class _Served:
    model: ME2Vec

    def predict(self, events: Any, params: object = None) -> pd.DataFrame:
        """`events` is a frame, or the records or columns of one."""
        vectors = self.model.transform(pd.DataFrame(events))
        embedding = np.empty(len(vectors), object)
        for row, vector in enumerate(vectors.to_numpy()):
            embedding[row] = None if np.isnan(vector[0]) else vector
        return pd.DataFrame({"patient_id": vectors.index.astype("str"), "embedding": embedding})


def _load_pyfunc(path: str) -> _Served:
    return _Served(ME2Vec.load(path))
