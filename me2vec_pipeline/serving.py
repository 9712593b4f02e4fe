"""What `mlflow.pyfunc.load_model` calls. It does not import MLflow itself."""

from dataclasses import dataclass

import pandas as pd

from me2vec_pipeline.inference.api import ME2Vec


@dataclass(frozen=True)
class _Served:
    model: ME2Vec

    def predict(self, events: pd.DataFrame, params: object = None) -> pd.DataFrame:
        vectors = self.model.transform(events)
        embedding = pd.Series(list(vectors.to_numpy())).where(
            vectors.notna().all(axis=1).to_numpy(), None
        )
        return pd.DataFrame({"patient_id": vectors.index.astype("str"), "embedding": embedding})


def _load_pyfunc(path: str) -> _Served:
    return _Served(ME2Vec.load(path))
