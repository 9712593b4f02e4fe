"""The same stages, done with other libraries."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from torch.nn.functional import cross_entropy, elu, logsigmoid

from me2vec_pipeline.embedding.graphs.skipgram import fit_sequences
from me2vec_pipeline.numerics.sparse import THREADS, Sparse, entry_rows, normalize_rows

DIMENSIONS, HEADS, BATCH, NEGATIVES = 128, 4, 512, 10
FIRST_RATE = 0.1  # so short a training scores lower at gensim's 0.025


def load_with_pandas(folder: Path) -> pd.DataFrame:
    """Numbered, ordered events and nothing more: no cleaning, counting, checking or storing."""
    columns = {
        "admissionDx": ("admitdxenteredoffset", "admitdxpath"),
        "diagnosis": ("diagnosisoffset", "diagnosisstring"),
        "treatment": ("treatmentoffset", "treatmentstring"),
    }
    tables = [
        pd.read_csv(folder / f"{name}.csv", usecols=["patientunitstayid", time, code]).rename(
            columns={time: "time", code: "code"}
        )
        for name, (time, code) in columns.items()
    ]
    stays, team = (
        pd.read_csv(folder / f"{name}.csv") for name in ("patient", "carePlanCareProvider")
    )
    doctor = (
        team.value_counts(["patientunitstayid", "specialty"])
        .reset_index()
        .drop_duplicates("patientunitstayid")
    )
    events = (
        pd.concat(tables).merge(stays[["patientunitstayid", "uniquepid"]]).merge(doctor, "left")
    )
    return events.assign(code=pd.factorize(events.code)[0]).sort_values(
        ["patientunitstayid", "time", "code"]
    )


def walk_vectors(library: str, graph: Sparse, length: int, context: int, passes: int) -> np.ndarray:
    """Ten unbiased walks a node, which is each library's fastest kind, then gensim on all cores."""
    nodes, edges = graph.shape[0], graph.tocoo()
    if library == "fastnode2vec":
        from fastnode2vec import Graph, Node2Vec

        upper = sp.triu(graph).tocoo()
        listed = zip(upper.row.tolist(), upper.col.tolist(), upper.data.tolist(), strict=True)
        model = Node2Vec(
            Graph(list(listed), False, True, verbose=False),
            DIMENSIONS,
            length,
            context,
            workers=THREADS,
            alpha=FIRST_RATE,
        )
        model.train(10 * passes, verbose=False)
        vectors = np.zeros((nodes, DIMENSIONS), np.float32)
        vectors[list(model.wv.key_to_index)] = model.wv.vectors
        return vectors
    if library == "PecanPy":
        from pecanpy.pecanpy import PreCompFirstOrder

        walker = PreCompFirstOrder.from_mat(graph.toarray(), list(range(nodes)), workers=THREADS)
        walks = [np.array(walk) for walk in walker.simulate_walks(10, length)]
    elif library == "csrgraph":
        from csrgraph import csrgraph

        walks = (
            csrgraph(sp.csr_matrix(graph)).random_walks(length, 10).astype(int).clip(0, nodes - 1)
        )
    else:
        import dgl

        walker = dgl.graph(
            (torch.tensor(edges.row).long(), torch.tensor(edges.col).long()), num_nodes=nodes
        )
        walker.edata["weight"] = torch.tensor(edges.data)
        walks = dgl.sampling.random_walk(
            walker, torch.arange(nodes).repeat(10), length=length, prob="weight"
        )[0].numpy()
    return fit_sequences(walks, nodes, DIMENSIONS, context, 5, passes, 0, THREADS, FIRST_RATE)


def gat_specialties(
    library: str,
    counts: Sparse,
    labels: np.ndarray,
    asked: Sparse,
    services: np.ndarray,
    steps: int,
) -> np.ndarray:
    """One GATConv layer from services to doctors, and a linear classifier."""
    torch.manual_seed(0)
    if library == "DGL":
        import dgl

        layer = dgl.nn.GATConv(DIMENSIONS, DIMENSIONS // HEADS, HEADS, allow_zero_in_degree=True)
    else:
        from torch_geometric.nn import GATConv

        layer = GATConv(DIMENSIONS, DIMENSIONS // HEADS, HEADS, add_self_loops=False)
    head = torch.nn.Linear(DIMENSIONS, labels.max() + 1)

    def logits(batch: Sparse) -> torch.Tensor:
        used, source = np.unique(batch.indices, return_inverse=True)
        ends = torch.tensor(services[used]), torch.tensor(normalize_rows(batch, 1) @ services)
        edges = torch.tensor(np.stack([source, entry_rows(batch)]))
        if library == "DGL":
            return head(
                elu(
                    layer(
                        dgl.create_block((edges[0], edges[1]), len(used), batch.shape[0]), ends
                    ).flatten(1)
                )
            )
        return head(elu(layer(ends, edges)))

    optimizer = torch.optim.AdamW([*layer.parameters(), *head.parameters()], 0.02, fused=True)
    schedule, rng = (
        torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps),
        np.random.default_rng(0),
    )
    for _ in range(steps):
        rows = rng.integers(len(labels), size=BATCH)
        optimizer.zero_grad()
        cross_entropy(logits(counts[rows]), torch.tensor(labels[rows])).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return logits(asked).argmax(dim=1).numpy()


def negative_sampling(graph: Sparse, nodes: np.ndarray, epochs: int) -> np.ndarray:
    """Eq. 4-8 in plain torch, from (patients, hybrid nodes) counts and each node's [s || d]."""
    torch.manual_seed(0)
    patients = torch.nn.Embedding.from_pretrained(
        torch.zeros(graph.shape[0], DIMENSIONS), freeze=False, sparse=True
    )
    annotation, inputs = torch.nn.Linear(nodes.shape[1], DIMENSIONS), torch.tensor(nodes)
    optimizers = (
        torch.optim.SparseAdam(patients.parameters(), 0.05),
        torch.optim.Adam(annotation.parameters(), 0.0025),
    )
    noise, shares, rng = (
        torch.tensor(graph.sum(axis=0) ** 0.75),
        normalize_rows(graph, 1),
        np.random.default_rng(0),
    )
    for _ in range(epochs):
        for rows in np.array_split(rng.permutation(graph.shape[0]), graph.shape[0] // BATCH):
            batch, vectors = shares[rows], patients(torch.tensor(rows))
            near = (
                vectors[torch.tensor(entry_rows(batch))]
                * annotation(inputs[torch.tensor(batch.indices)])
            ).sum(dim=1)
            # Ten negatives a patient, as Eq. 6's weights sum to one: the cheapest fair reading.
            drawn = torch.multinomial(noise, len(rows) * NEGATIVES, replacement=True).view(
                len(rows), -1
            )
            far = torch.einsum("pd,pnd->pn", vectors, annotation(inputs[drawn]))
            (
                -(torch.tensor(batch.data) * logsigmoid(near)).sum() - logsigmoid(-far).sum()
            ).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
    return patients.weight.detach().numpy()
