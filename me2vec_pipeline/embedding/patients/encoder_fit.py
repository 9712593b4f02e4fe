"""Fitting the encoder: its journeys cut short, its two networks, and the join of its parts."""

import numpy as np
import scipy.sparse as sp

from me2vec_pipeline.embedding.patients import joining, masked_task, next_task, proximity_closed
from me2vec_pipeline.embedding.patients.hybrids import HybridEdges
from me2vec_pipeline.embedding.patients.inputs import Inputs, known_values
from me2vec_pipeline.embedding.patients.layers import layers
from me2vec_pipeline.embedding.patients.proximity_closed import Weights
from me2vec_pipeline.embedding.patients.timing import AGE_SHARES, typical_spans
from me2vec_pipeline.numerics.threads import one_thread

# Small data is cut several times, at different places.
CUT_JOURNEYS, CUT_EVENTS, MOST_CUTS = 20_000, 6_000_000, 6
_JOURNEYS_JOINED = 24_000


def cut_short(edges: HybridEdges, rng: np.random.Generator) -> HybridEdges:
    """Half of the journeys as they stood at one of their contacts, as a prediction at a visit sees
    them, and half at any time of their span, as a list of everyone does."""
    journeys, size = edges.journeys, len(edges.journeys)
    times, contacts = journeys.time[journeys.opens_contact], journeys.contacts
    last = np.cumsum(contacts) - 1
    first = last + 1 - contacts
    anywhere = times[first] + (rng.random(size) * (times[last] - times[first])).astype(np.int64)
    at_contact = times[first + rng.integers(contacts)]
    return edges.cut_at(np.where(rng.random(size) < 0.5, at_contact, anywhere))


@one_thread()
def fit_encoder(edges: HybridEdges) -> tuple[Weights, list[float]]:
    edges = edges.take(np.flatnonzero(edges.journeys.sizes))
    journeys, settings, rng = (
        edges.journeys,
        edges.settings,
        np.random.default_rng(edges.settings.seed),
    )
    wanted = -(-CUT_JOURNEYS // len(journeys)), -(-CUT_EVENTS // len(journeys.time)), MOST_CUTS
    cuts, inputs = [cut_short(edges, rng) for _ in range(min(wanted))], Inputs.of(edges)

    masked = masked_task.learn(edges, cuts, inputs, rng)
    weights = inputs.weights | proximity_closed.fit(edges)[0]
    weights |= {"amounts": masked.of_amounts, "bias": masked.bias}
    weights["embeddings"], weights["values"] = np.split(
        masked.embeddings, [inputs.features.shape[1]]
    )
    to_log_odds = {"hidden": masked.to_log_odds}

    if settings.patients.time and _shows_time(edges, cuts):
        scales = typical_spans(np.concatenate([cut.journeys.ages for cut in cuts]), AGE_SHARES)
        coming = next_task.learn(edges, cuts, inputs, scales, rng)
        tables, of_values = np.split(
            coming.embeddings, [len(coming.embeddings) - len(weights["values"])]
        )
        weights |= {
            "time_scales": scales,
            "next_embeddings": np.stack(np.split(tables, len(scales))),
            "next_values": of_values,
            "next_amounts": coming.of_amounts,
            "next_bias": coming.bias,
        }
        to_log_odds["next_hidden"] = coming.to_log_odds

    views = [edges, *cuts]
    step = -(-len(views) * len(journeys) // _JOURNEYS_JOINED)
    views = [view.take(np.arange(n % step, len(journeys), step)) for n, view in enumerate(views)]
    found = [layers(view, weights) for view in views]
    joined = joining.join(
        {name: np.vstack([part[name] for part in found]) for name in found[0]},
        to_log_odds,
        sp.vstack([known_values(view, weights) for view in views], "csr"),
        float(np.mean(journeys.contacts > 1)),
        settings.dimensions,
    )
    return weights | joined, masked.losses


def _shows_time(edges: HybridEdges, cuts: list[HybridEdges]) -> bool:
    """Whether enough people have events both before and after a cut to learn time scales from."""
    inside = np.zeros(len(edges.journeys), bool)
    for cut in cuts:
        has_past = cut.journeys.count(cut.journeys.ages > 0) > 0
        inside |= has_past & (cut.journeys.sizes < edges.journeys.sizes)
    return len(np.unique(edges.journeys.person[inside])) >= max(edges.settings.min_people, 1)
