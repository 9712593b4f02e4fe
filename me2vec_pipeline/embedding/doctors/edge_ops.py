"""The two graph operations of attention: through DGL where that is faster, else in plain torch."""

import importlib.util
import os
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from me2vec_pipeline.numerics.optimize import DEVICE, tensor
from me2vec_pipeline.numerics.sparse import Sparse, entry_rows

HAS_DGL = importlib.util.find_spec("dgl") is not None and DEVICE.type == "cpu"
# A training step takes 37 ms against plain torch's 46 with 55,000 edges, and 8 against 7 with 2,000.
# Without gradients, building DGL's graph always costs more than it saves.
_EDGES_FOR_DGL = 15_000


class Edges:
    """The entries of a (doctors, services) matrix as edges from services to doctors."""

    def __init__(self, matrix: Sparse, use_dgl: bool | None = None) -> None:
        self.doctors, self.services = matrix.shape
        self.doctor = tensor(entry_rows(matrix).astype(np.int64))
        self.service = tensor(matrix.indices.astype(np.int64))
        self.offsets = tensor(matrix.indptr[:-1].astype(np.int64))
        pays = matrix.nnz >= _EDGES_FOR_DGL and torch.is_grad_enabled()
        self.use_dgl = HAS_DGL and pays if use_dgl is None else use_dgl

    @cached_property
    def _dgl(self) -> tuple[Any, Any]:
        os.environ["DGLBACKEND"] = "pytorch"
        import dgl

        edges = {("service", "by", "doctor"): (self.service, self.doctor)}
        return dgl.ops, dgl.heterograph(edges, {"service": self.services, "doctor": self.doctors})

    def softmax(self, scores: torch.Tensor) -> torch.Tensor:
        """(edges, heads) scores, normalized over each doctor's edges."""
        if self.use_dgl:
            ops, graph = self._dgl
            return ops.edge_softmax(graph, scores)
        empty = scores.new_zeros(self.doctors, scores.shape[1])
        index = self.doctor[:, None].expand_as(scores)
        peak = empty.scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
        raised = (scores - peak.index_select(0, self.doctor)).exp()
        return raised / empty.index_add(0, self.doctor, raised).index_select(0, self.doctor)

    def aggregate(self, values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """(doctors, heads, width) sums of (services, heads, width) values by (edges, heads) weights.
        All heads share values that are (services, width), and there torch is the faster."""
        if values.ndim == 2:
            values = values[:, None].expand(-1, weights.shape[1], -1)
        elif self.use_dgl:
            ops, graph = self._dgl
            return ops.u_mul_e_sum(graph, values, weights[..., None])
        heads = [
            embedding_bag(
                self.service,
                value.contiguous(),
                self.offsets,
                mode="sum",
                per_sample_weights=weight.contiguous(),
            )
            for value, weight in zip(values.unbind(1), weights.unbind(1), strict=True)
        ]
        return torch.stack(heads, dim=1)
