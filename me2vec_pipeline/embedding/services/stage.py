"""Stage 1: service vectors from the co-occurrence graph, refined by the codes' own text."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.sparse as sp

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.graphs.cooccurrence import cooccurrence, positive_pmi
from me2vec_pipeline.embedding.graphs.factorize import factorize, leading_eigenvectors
from me2vec_pipeline.embedding.graphs.sparse import (
    Sparse,
    binary,
    column_sizes,
    multiply,
    normalize_rows,
    sample_rows,
    unit_rows,
    with_data,
)
from me2vec_pipeline.embedding.graphs.threads import one_thread
from me2vec_pipeline.embedding.journeys import Journeys, people_per_column
from me2vec_pipeline.embedding.services.tokens import WORD, token_matrix
from me2vec_pipeline.errors import NotEnoughData, UserError

MAX_WALK_SERVICES = 10_000  # pair counts are dense in services
_BLEND_JOURNEYS = 40_000


@dataclass(frozen=True)
class PlacedServices:
    """A vector and a weight for each service of some data; both 0 where nothing places it."""

    vectors: np.ndarray
    idf: np.ndarray
    own_row: np.ndarray  # in the model's vocabulary, or -1

    @property
    def rarity(self) -> np.ndarray:
        return self.idf

    def usable(self, counts: Sparse) -> Sparse:
        """A copy of `counts` without the services that have no place."""
        counts = counts.copy()
        counts.data[self.rarity[counts.indices] == 0] = 0
        counts.eliminate_zeros()
        return counts


@dataclass(frozen=True)
class ServiceStage:
    services: pd.DataFrame  # service_id, code_system, code, description, people, rarity
    vectors: np.ndarray
    tokens: pd.DataFrame  # token, rarity
    token_vectors: np.ndarray
    coverage: float  # the share of the training events whose code has its own vector
    losses: list[float] = field(default_factory=list)

    def place(self, services: pd.DataFrame) -> PlacedServices:
        """Rare and unseen codes are placed by their parent codes and their words."""
        own_row = pd.Index(self.services.service_id).get_indexer(services.service_id)
        vectors, rarity = self.vectors[own_row], self.services.rarity.to_numpy(np.float32)[own_row]
        if len(others := np.flatnonzero(own_row < 0)):
            matrix, _ = token_matrix(services.iloc[others], pd.Index(self.tokens.token))
            vectors[others] = _weigh_tokens(matrix, self.tokens) @ self.token_vectors
            rarity[others] = self.services.rarity.max() * vectors[others].any(axis=1)
        return PlacedServices(vectors, rarity, own_row)


def fit_services(journeys: Journeys, settings: ModelSettings) -> ServiceStage:
    minutes = settings.services.window_minutes or journeys.window_minutes
    windows = journeys.window_counts(minutes) if settings.services.journey_share < 1 else None
    return fit_service_counts(
        journeys.service_counts, journeys.person, windows, journeys.services, settings
    )


def fit_service_counts(
    counts: Sparse,
    person: np.ndarray,
    windows: Sparse | None,
    services: pd.DataFrame,
    settings: ModelSettings,
) -> ServiceStage:
    """From (journeys, services) `counts`, each journey's person, and (windows, services) counts."""
    people = people_per_column(counts, person)
    # Codes that these journeys lack must have no say, not even in the order of random draws.
    seen = np.flatnonzero(people)
    counts, services, people = counts[:, seen], services.iloc[seen], people[seen]
    own = np.flatnonzero(people >= settings.min_people)
    if not len(own):
        raise NotEnoughData(
            f"No code is shared by {settings.min_people} people, the least that keeps a vector "
            "from describing them (min_people)."
        )
    share = 1.0 if windows is None else settings.services.journey_share
    scales = [(counts[:, own], share)] if share else []
    if windows is not None:
        scales.append((windows[:, seen[own]], 1 - share))
    graph_vectors, losses = _embed_graph(scales, settings)

    rarity = _rarity(counts)
    rarity[people < settings.min_people] = rarity[own].max()
    rows = sample_rows(counts.shape[0], _BLEND_JOURNEYS, settings.seed)
    sample = counts[rows]
    matrix, names = token_matrix(services)
    by_token = binary(sample) @ matrix
    shared = np.flatnonzero(people_per_column(by_token, person[rows]) >= settings.min_people)
    tokens = pd.DataFrame({"token": names[shared], "rarity": _rarity(by_token)[shared] - 1})
    matrix = _weigh_tokens(matrix[:, shared], tokens)

    if _blends(settings):
        own_part, token_vectors = _blend(
            sample, rarity, own, graph_vectors, matrix, tokens, settings
        )
    else:
        own_part, token_vectors = graph_vectors, np.zeros((len(tokens), settings.dimensions), "f4")
    own_tokens = matrix[own]
    # A code without a place in the graph takes the average one of the codes that share its tokens.
    reach = own_tokens.T @ own_tokens.sum(axis=1)
    return ServiceStage(
        services.iloc[own].assign(people=people[own], rarity=rarity[own]).reset_index(drop=True),
        own_part + own_tokens @ token_vectors,
        tokens,
        token_vectors + (own_tokens.T @ own_part) / (reach + 1)[:, None],
        float(counts.sum(axis=0)[own].sum() / counts.sum()),
        losses,
    )


def _blends(settings: ModelSettings) -> bool:
    s = settings.services
    return bool(s.identity_weight or s.word_weight or s.hierarchy_weight)


def _rarity(counts: Sparse) -> np.ndarray:
    """Smoothed inverse journey frequency of each column."""
    journeys = np.count_nonzero(np.diff(counts.indptr))
    return (np.log((1 + journeys) / (1 + column_sizes(counts))) + 1).astype(np.float32)


def _weigh_tokens(matrix: Sparse, tokens: pd.DataFrame) -> Sparse:
    """Each service's words, and its parents, as a unit vector in which rare ones weigh more."""
    weights = matrix.data * tokens.rarity.to_numpy()[matrix.indices]
    is_word = tokens.token.str.startswith(WORD).to_numpy(bool)[matrix.indices]
    words, parents = (
        normalize_rows(with_data(matrix, weights * kind)) for kind in (is_word, ~is_word)
    )
    return words + parents


def _embed_graph(
    scales: list[tuple[Sparse, float]], settings: ModelSettings
) -> tuple[np.ndarray, list[float]]:
    s, seed, size = settings.services, settings.seed, scales[0][0].shape[1]
    if s.solver == "factorize":
        pmi = sum(
            share * positive_pmi(windows, s.smoothing, s.neighbours) for windows, share in scales
        )
        # Beside a code's identity and text, only the graph's broad structure is wanted.
        rank = settings.dimensions // 2 if _blends(settings) else settings.dimensions
        return unit_rows(factorize(pmi, rank, seed, power=0.75)), []

    from me2vec_pipeline.embedding.graphs import skipgram, walks

    if s.solver == "walks" and size > MAX_WALK_SERVICES:
        raise UserError(
            f"services.solver=walks takes at most {MAX_WALK_SERVICES:,} services, and there are "
            f"{size:,}. Use factorize or gensim, or raise min_people."
        )
    graph = sum(share * cooccurrence(windows) for windows, share in scales)
    paths = walks.node2vec_walks(graph, s.walks, s.walk_length, s.p, s.q, seed)
    if s.solver == "gensim":
        return skipgram.fit_sequences(
            paths, size, settings.dimensions, s.context, s.negatives, s.passes, seed
        ), []
    pairs = walks.pair_counts(paths, size, s.context)
    return skipgram.fit_pairs(pairs, settings.dimensions, s.negatives, s.passes, seed)


@one_thread()
def _blend(
    counts: Sparse,
    rarity: np.ndarray,
    own: np.ndarray,
    graph_vectors: np.ndarray,
    token_weights: Sparse,
    tokens: pd.DataFrame,
    settings: ModelSettings,
) -> tuple[np.ndarray, np.ndarray]:
    """Describe each service by its place in the graph, its identity and its tokens, and keep the
    directions of that description along which journeys differ most.

    Returns the part of each own service's vector that is not from tokens, and the tokens' vectors.
    """
    s, graph_rank = settings.services, graph_vectors.shape[1]
    centre = np.average(graph_vectors, axis=0, weights=1 / rarity[own])
    graph = (
        s.graph_weight
        * unit_rows(graph_vectors - centre)
        * graph_vectors.any(axis=1, keepdims=True)
    )
    token_scale = np.where(tokens.token.str.startswith(WORD), s.word_weight, s.hierarchy_weight)
    token_scale = token_scale.astype(np.float32)
    identity = sp.eye_array(counts.shape[1], dtype=np.float32, format="csr")[:, own]
    text = sp.hstack([s.identity_weight * identity, token_weights * token_scale], format="csr")
    journeys = normalize_rows(
        with_data(counts, (1 + np.log1p(counts.data - 1).clip(0)) * rarity[counts.indices])
    )
    by_service, text_transposed = journeys.T.tocsr(), text.T.tocsr()

    def times(block: np.ndarray) -> np.ndarray:
        described = text @ block[graph_rank:]
        described[own] += graph @ block[:graph_rank]
        shared = multiply(by_service, multiply(journeys, described))
        return np.concatenate([graph.T @ shared[own], text_transposed @ shared])

    _, axes = leading_eigenvectors(
        times, graph_rank + text.shape[1], settings.dimensions, settings.seed
    )
    graph_axes, identity_axes, token_axes = np.split(axes, [graph_rank, graph_rank + len(own)])
    return graph @ graph_axes + s.identity_weight * identity_axes, token_scale[:, None] * token_axes
