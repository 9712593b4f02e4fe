"""Boosted trees: grown by LightGBM, then kept as plain arrays.

LightGBM's own file holds each leaf's size and each feature's extremes, and its floor on a leaf's
size counts rows, by an estimate. Here every split is held to a number of distinct people.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numba
import numpy as np

from me2vec_pipeline.prediction.linear import Design

if TYPE_CHECKING:
    import lightgbm

_LEAF = -1


@dataclass(frozen=True)
class Trees:
    """A row goes from node k to `children[k, 1]` if its `feature[k]` exceeds `threshold[k]`, and
    else to `children[k, 0]`. Its score is the sum of the `value`s of the leaves that it ends in."""

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, booster: "lightgbm.Booster", rounds: int, columns: np.ndarray) -> Self:
        """`columns` are the places, in the designs to be scored, of the booster's features."""
        nodes: list[list[Any]] = []

        def add(node: dict[str, Any]) -> int:
            number = len(nodes)
            nodes.append([_LEAF, 0, 0, 0, node.get("leaf_value", node.get("internal_value"))])
            if "split_feature" in node:
                sides = [add(node["left_child"]), add(node["right_child"])]
                nodes[number][:4] = columns[node["split_feature"]], node["threshold"], *sides
            return number

        roots = [add(tree["tree_structure"]) for tree in booster.dump_model(rounds)["tree_info"]]
        table = np.array(nodes, float).reshape(-1, 5)
        feature, children = table[:, 0].astype(np.int32), table[:, 2:4].astype(np.int32)
        return cls(
            np.array(roots, np.int32), feature, table[:, 1].copy(), children, table[:, 4].copy()
        )

    @classmethod
    def mean(cls, parts: list[Self]) -> Self:
        firsts = np.cumsum([0] + [len(part.feature) for part in parts[:-1]], dtype=np.int32)
        return cls(
            np.concatenate([part.roots + k for part, k in zip(parts, firsts, strict=True)]),
            np.concatenate([part.feature for part in parts]),
            np.concatenate([part.threshold for part in parts]),
            np.concatenate([part.children + k for part, k in zip(parts, firsts, strict=True)]),
            np.concatenate([part.value for part in parts]) / len(parts),
        )

    def scores(self, design: Design) -> np.ndarray:
        return self._walk(design, np.empty(0, np.int64))[0]

    def people(self, design: Design, person: np.ndarray) -> np.ndarray:
        """How many distinct people pass through each node."""
        order = np.argsort(person, kind="stable")
        return self._walk(design[order], person[order].astype(np.int64))[1]

    def shared_by(self, least: int, design: Design, person: np.ndarray) -> Self:
        """Without the splits that set fewer than `least` of these people apart."""
        enough = self.people(design, person) >= least
        order: list[int] = []
        children: list[list[int]] = []

        def keep(node: int) -> int:
            sides = (
                [] if self.feature[node] == _LEAF else [c for c in self.children[node] if enough[c]]
            )
            if len(sides) == 1:
                return keep(sides[0])
            number = len(order)
            order.append(node)
            children.append([0, 0])
            children[number] = [keep(side) for side in sides] or [0, 0]
            return number

        roots = np.array([keep(root) for root in self.roots], np.int32)
        kept = np.array(children, np.int32).reshape(-1, 2)
        splits = kept[:, 0] > 0
        return type(self)(
            roots,
            np.where(splits, self.feature[order], _LEAF).astype(np.int32),
            np.where(splits, self.threshold[order], 0.0),
            kept,
            np.where(splits, 0.0, self.value[order]),
        )

    def _walk(self, design: Design, person: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sparse = design.sparse
        return _walk(
            sparse.indptr.astype(np.int64),
            sparse.indices.astype(np.int32, copy=False),
            sparse.data,
            sparse.shape[1],
            np.ascontiguousarray(design.dense),
            self.roots,
            self.feature,
            self.threshold,
            self.children,
            self.value,
            person,
        )


@numba.njit(cache=True, nogil=True)
def _walk(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    sparse_columns: int,
    dense: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    children: np.ndarray,
    value: np.ndarray,
    person: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's score and, if the rows come with sorted `person`s, each node's people."""
    scores, people = np.zeros(len(dense)), np.zeros(len(feature), np.int64)
    last_seen = np.full(len(feature), -1)
    cells = np.zeros(sparse_columns + dense.shape[1], np.float32)
    for row in range(len(dense)):
        for entry in range(indptr[row], indptr[row + 1]):
            cells[indices[entry]] = data[entry]
        for column in range(dense.shape[1]):
            cells[sparse_columns + column] = dense[row, column]
        for node in roots:
            while True:
                if len(person) and last_seen[node] != person[row]:
                    last_seen[node] = person[row]
                    people[node] += 1
                if feature[node] == _LEAF:
                    break
                node = children[node, np.int32(cells[feature[node]] > threshold[node])]
            scores[row] += value[node]
        for entry in range(indptr[row], indptr[row + 1]):
            cells[indices[entry]] = 0
    return scores, people
