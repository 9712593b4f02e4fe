"""Growing LightGBM's trees, for as many rounds as lower the held-out loss."""

import numpy as np

from me2vec_pipeline.embedding.graphs.sparse import Sparse, binary
from me2vec_pipeline.prediction.linear import Design, Fold
from me2vec_pipeline.prediction.trees import Trees

# LightGBM's time goes with the number of columns, and the linear model looks after the rare ones.
_SPARSE_COLUMNS = 300
_MOST_ROUNDS, _PATIENCE = 600, 20


def grow_trees(
    design: Design,
    labels: np.ndarray,
    weights: np.ndarray,
    person: np.ndarray,
    folds: list[Fold],
    min_people: int,
    seed: int,
) -> tuple[Trees, np.ndarray]:
    """Trees on all rows, and the log odds of each fold's held-out rows, one fold after another."""
    import lightgbm

    taught = folds[0][0] if len(folds) == 1 else np.arange(len(labels))
    chosen = _telling_columns(design.sparse[taught], labels[taught])
    matrix = np.hstack([design.sparse[:, chosen].toarray(), design.dense])
    cases = min(labels.sum(), len(labels) - labels.sum())
    parameters = {
        "objective": "binary",
        "learning_rate": 0.1,
        "num_leaves": int(np.clip(np.sqrt(cases) / 3, 4, 31)),
        "min_data_in_leaf": max(20, 2 * min_people),
        "feature_fraction": 0.3,
        "lambda_l2": 20,
        "max_bin": 31,
        "num_threads": 1,
        "force_row_wise": True,  # otherwise chosen by a timing, which varies
        "seed": seed,
        "verbose": -1,
    }
    data = lightgbm.Dataset(matrix, labels, weight=weights, params=parameters)
    stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
    trial = lightgbm.cv(
        parameters, data, _MOST_ROUNDS, folds, callbacks=[stopping], return_cvbooster=True
    )["cvbooster"]
    held = [
        booster.predict(
            matrix[rows], num_iteration=trial.best_iteration, raw_score=True, num_threads=1
        )
        for booster, (_, rows) in zip(trial.boosters, folds, strict=True)
    ]
    booster = lightgbm.train(parameters, data, max(10, int(1.15 * trial.best_iteration)))
    places = np.append(chosen, design.sparse.shape[1] + np.arange(design.dense.shape[1]))
    return Trees.of(booster, places).shared_by(min_people, design, person), np.concatenate(held)


def _telling_columns(sparse: Sparse, labels: np.ndarray) -> np.ndarray:
    present = binary(sparse)
    sizes, rate = present.sum(axis=0), labels.mean()
    excess = labels @ present - sizes * rate
    strength = excess**2 / (sizes + 20)
    return np.sort(np.argsort(-strength, kind="stable")[:_SPARSE_COLUMNS])
