"""Growing LightGBM's trees, for as many rounds as lower the held-out loss."""

import numpy as np

from me2vec_pipeline.cohorts.splits import Fold
from me2vec_pipeline.numerics.sparse import Sparse, binary, column_sizes, with_data
from me2vec_pipeline.prediction.linear import Design
from me2vec_pipeline.prediction.trees import Trees

# LightGBM's time goes with the number of columns, and the linear model looks after the rare ones.
_MOST_SPARSE_COLUMNS = 300
_PATIENCE = 15


def grow_trees(
    design: Design,
    labels: np.ndarray,
    weights: np.ndarray,
    person: np.ndarray,
    folds: list[Fold],
    min_people: int,
    seed: int,
) -> tuple[Trees, np.ndarray]:
    """The mean of each fold's trees, and the log odds of its held-out rows, one fold after another."""
    import lightgbm

    cases = int(np.bincount(labels).min())
    # Caps that real data of this size seldom reaches. They bound the time where rows repeat.
    most_rounds, most_leaves = np.clip(len(labels) // np.array([150, 1000]), [100, 8], [300, 31])
    parameters = {
        "objective": "binary",
        "learning_rate": 0.1,
        "num_leaves": int(np.clip(np.sqrt(cases) / 3, 4, most_leaves)),
        "min_data_in_leaf": max(20, 2 * min_people),
        "feature_fraction": 0.3,
        "lambda_l2": 20,
        "max_bin": 31,
        "num_threads": 1,
        "force_col_wise": True,  # otherwise chosen by a timing, which varies
        "seed": seed,
        "verbose": -1,
    }
    dense_columns = design.sparse.shape[1] + np.arange(design.dense.shape[1])
    boosters, columns = [], []
    losses: list[float] = []
    for taught, held in folds:
        known, asked = design[taught], design[held]
        chosen = _telling_columns(
            known.sparse, labels[taught], min(_MOST_SPARSE_COLUMNS, 30 + cases // 2)
        )
        known_cells, asked_cells = (_cells(part, chosen) for part in (known, asked))
        data = lightgbm.Dataset(
            known_cells, labels[taught], weight=weights[taught], params=parameters
        )
        booster = lightgbm.Booster(parameters, data)
        booster.add_valid(
            data.create_valid(asked_cells, labels[held], weights[held], params=parameters),
            "held out",
        )
        boosters.append(booster)
        columns.append(np.append(chosen, dense_columns))
    # In step, as lightgbm.cv does, which cannot give each fold columns of its own.
    while len(losses) < most_rounds and (
        not losses or len(losses) - np.argmin(losses) <= _PATIENCE
    ):
        for booster in boosters:
            booster.update()
        losses.append(sum(booster.eval_valid()[0][2] for booster in boosters))
    grown = [
        Trees.of(b, int(np.argmin(losses)) + 1, c) for b, c in zip(boosters, columns, strict=True)
    ]
    held_out = [trees.scores(design[held]) for trees, (_, held) in zip(grown, folds, strict=True)]
    return Trees.mean(grown).shared_by(min_people, design, person), np.concatenate(held_out)


def _cells(design: Design, chosen: np.ndarray) -> np.ndarray:
    """With a last column of zeros, since LightGBM refuses a matrix without any."""
    return np.hstack(
        [design.sparse[:, chosen].toarray(), design.dense, np.zeros((len(design), 1), np.float32)]
    )


def _telling_columns(sparse: Sparse, labels: np.ndarray, most: int) -> np.ndarray:
    """Those whose presence, or whose sign, goes most with the outcome."""
    present, errors = binary(sparse), labels - labels.mean()
    signs = with_data(sparse, np.sign(sparse.data))
    excess = np.maximum(np.abs(errors @ present), np.abs(errors @ signs))
    strength = excess**2 / (column_sizes(sparse) + 20)
    return np.sort(np.argsort(-strength, kind="stable")[:most])
