"""Fitting stage 1: from counts of services to their vectors."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.journeys import people_per_column
from me2vec_pipeline.embedding.population import Population
from me2vec_pipeline.embedding.services.blend import blend
from me2vec_pipeline.embedding.services.counts import ServiceCounts, Windows
from me2vec_pipeline.embedding.services.crosswalk import Crosswalk
from me2vec_pipeline.embedding.services.graph import embed_graph
from me2vec_pipeline.embedding.services.lookup_vectors import fit_lookup_vectors
from me2vec_pipeline.embedding.services.placement import ServiceStage, weigh_tokens
from me2vec_pipeline.embedding.services.tokens import SYSTEM, kinds_of, token_matrix, tokens_of
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.numerics.sparse import Sparse, binary, entry_rows, idf_of, scale_rows
from me2vec_pipeline.terminology import with_titles

_MAIN_MATCH = 0.5  # the share from which a match is taken to occur wherever its code does


def fit_services(population: Population, settings: ModelSettings) -> ServiceStage:
    return fit_service_counts(ServiceCounts.of(population, settings), settings)


def fit_service_counts(counts: ServiceCounts, settings: ModelSettings) -> ServiceStage:
    # Codes that these journeys lack must have no say, not even in the order of random draws.
    s, seen = settings.services, np.flatnonzero(counts.people)
    is_own = counts.people[seen] >= settings.min_people
    own, rare = seen[is_own], seen[~is_own]
    if not len(own):
        raise NotEnoughData(
            f"No code is shared by {settings.min_people} people, the least that keeps a vector "
            "from describing them (min_people)."
        )
    services = counts.services.iloc[own].drop(columns="parents", errors="ignore")
    services = with_titles(services).assign(people=counts.people[own]).reset_index(drop=True)
    matches = Crosswalk(services, s.crosswalk).equivalents(services.service_id)
    # An ICD code and its matches in the other version each become the mean of both.
    itself = sp.eye_array(len(own), dtype=np.float32, format="csr")
    mix = scale_rows(itself + matches, 1 / (1 + matches.sum(axis=1)))

    journeys = counts.whole.weights[np.diff(counts.whole.counts.indptr) > 0].sum()
    frequency = (itself + matches).T @ counts.journeys[own]
    services["idf"] = idf = idf_of(np.minimum(frequency, journeys), journeys).astype(np.float32)
    tokens, own_tokens, rare_tokens = _shared_tokens(counts, own, rare, journeys, settings)
    own_tokens, kinds = mix @ own_tokens, kinds_of(tokens.token)
    text = weigh_tokens(sp.vstack([own_tokens, rare_tokens], "csr"), tokens.idf.to_numpy(), kinds)

    # In the graph, every window is written in both ICD versions.
    both_versions = itself + (matches >= _MAIN_MATCH)
    scales = [
        (Windows(windows.counts[:, own] @ both_versions, windows.weights), share)
        for windows, share in counts.scales(s.journey_share)
    ]
    graph = embed_graph(scales, settings)
    vectors, token_vectors = blend(
        Windows(counts.whole.counts[:, np.concatenate([own, rare])], counts.whole.weights),
        np.append(idf, np.full(len(rare), idf.max())),
        mix,
        graph.vectors,
        text,
        kinds,
        settings,
    )
    lookup_vectors = vectors
    if graph.associations is not None:
        lookup_vectors = fit_lookup_vectors(
            graph.associations, text[: len(own)], mix, vectors, settings
        )
    features = sp.hstack([mix, own_tokens], "csr")
    return ServiceStage(
        services,
        vectors,
        lookup_vectors,
        tokens,
        token_vectors,
        pd.DataFrame(
            {"service": entry_rows(features), "feature": features.indices, "weight": features.data}
        ),
        s.crosswalk,
        float(counts.events[own].sum() / counts.events.sum()),
        graph.losses,
    )


def _shared_tokens(
    counts: ServiceCounts,
    own: np.ndarray,
    rare: np.ndarray,
    journeys: float,
    settings: ModelSettings,
) -> tuple[pd.DataFrame, Sparse, Sparse]:
    """The tokens of `min_people` people or more, and their weights in the own and the rare codes."""
    seen = np.concatenate([own, rare])
    found = tokens_of(counts.services.iloc[seen])
    names = sorted({name for service in found for name in service})
    matrix = token_matrix(found, {name: column for column, name in enumerate(names)})
    through_rare = binary(counts.whole.counts[:, rare]) @ matrix[len(own) :]
    shared = np.union1d(
        matrix[: len(own)].indices,
        np.flatnonzero(people_per_column(through_rare, counts.person) >= settings.min_people),
    )
    matrix = matrix[:, shared]
    # The journeys that have any of a token's codes, as if those codes were independent.
    frequency = journeys * -np.expm1(-(binary(matrix).T @ counts.journeys[seen]) / journeys)
    tokens = pd.DataFrame({"token": pd.Index(names, dtype="str")[shared]})
    # Its system alone is no ground to place a code on.
    is_ground = kinds_of(tokens.token) != SYSTEM
    tokens["idf"] = (idf_of(frequency, journeys).astype(np.float32) - 1) * is_ground
    return tokens, matrix[: len(own)], matrix[len(own) :]
