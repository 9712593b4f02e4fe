import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import logsumexp

from me2vec_pipeline.embedding.graphs import skipgram, walks
from me2vec_pipeline.embedding.graphs.cooccurrence import (
    association,
    cooccurrence,
    pmi,
    strongest_edges,
)
from me2vec_pipeline.embedding.graphs.neighbour_embedding import TEMPERATURE, gradient
from me2vec_pipeline.embedding.services.stage import fit_services
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.numerics.factorize import factorize
from me2vec_pipeline.numerics.sparse import unit_rows
from me2vec_pipeline_tests.helpers import communities, journeys_of, model_settings


@pytest.mark.parametrize("seed", range(3))
def test_the_graph_counts_each_pair_once_a_window(seed):
    events = communities(12, seed=seed)
    expected = Counter()
    for _, journey in events.groupby("patient_id"):
        for _, window in journey.groupby((journey.date - journey.date.min()).dt.days // 8):
            expected.update(permutations(set(window.code), 2))
    journeys = journeys_of(events)
    graph, codes = cooccurrence(journeys.window_counts(8 * 1440)).todok(), journeys.services.code
    assert {(codes[i], codes[j]): count for (i, j), count in graph.items()} == expected


def test_edge_scores_are_those_of_the_whole_graph_with_windows_repeated_by_weight():
    windows = sp.random_array((200, 30), density=0.15, rng=0, format="csr")
    weights = np.random.default_rng(0).integers(1, 4, 200)
    graph = cooccurrence(windows[np.repeat(np.arange(200), weights)]).toarray()
    degree, mean_weight = graph.sum(axis=1), weights @ (windows > 0) / (windows > 0).sum(axis=0)
    smoothing = np.minimum.outer(mean_weight, mean_weight)

    def lift(power):
        expected = np.outer(degree, degree**power / (degree**power).sum())
        return np.log((graph + smoothing) / (expected + smoothing)).clip(0)

    wanted = [(pmi, 30), (association, 30), (pmi, 3)]
    whole, associated, pruned = (g.toarray() for g in strongest_edges(windows, weights, wanted, 1))
    np.testing.assert_allclose(whole, lift(0.75), atol=1e-5)
    np.testing.assert_allclose(associated, graph**0.5 * lift(1), atol=1e-5)
    np.testing.assert_allclose(np.sort(pruned)[:, -3:], np.sort(whole)[:, -3:], atol=1e-5)
    assert not np.sort(pruned)[:, :-3].any()


@pytest.mark.parametrize(("p", "q"), [(4, 1), (0.25, 3), (2, 0.5)])
def test_walks_follow_node2vecs_probabilities(p, q):
    weights = np.array(
        [[0, 1, 2, 0, 0], [1, 0, 3, 1, 0], [2, 3, 0, 0, 4], [0, 1, 0, 0, 0], [0, 0, 4, 0, 0]], float
    )
    paths = walks.node2vec_walks(sp.csr_array(weights), 2000, 40, p, q, seed=1)
    steps = np.zeros((5, 5, 5))
    np.add.at(steps, (paths[:, :-2], paths[:, 1:-1], paths[:, 2:]), 1)
    for previous, node in zip(*weights.nonzero(), strict=True):
        odds = weights[node] * [
            1 / p if x == previous else 1 if weights[previous, x] else 1 / q for x in range(5)
        ]
        seen = steps[previous, node]
        np.testing.assert_allclose(
            seen / seen.sum(), odds / odds.sum(), atol=2.5 / seen.sum() ** 0.5
        )


def test_walks_are_seeded_and_stop_at_a_lone_node():
    graph = sp.csr_array(np.array([[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 0], [0, 0, 0, 0]], float))
    first, again, other = (walks.node2vec_walks(graph, 2, 30, 4, 1, seed) for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any()
    assert list(first[3, :2]) == [3, walks.END]


def test_pair_counts_average_over_word2vecs_window_widths():
    paths, expected = (
        np.random.default_rng(0).integers(4, size=(3, 9)).astype(np.int32),
        np.zeros((4, 4)),
    )
    for path in paths:
        for width in (1, 2, 3):
            for i, j in permutations(range(9), 2):
                expected[path[i], path[j]] += (abs(i - j) <= width) / 3
    np.testing.assert_allclose(walks.pair_counts(paths, 4, 3), expected, rtol=1e-5)


def test_skip_gram_reaches_the_least_loss_there_is():
    pairs = np.random.default_rng(0).integers(1, 50, (8, 8)).astype(np.float32)
    pairs += pairs.T
    share = pairs / pairs.sum()
    noise = 5 * np.outer(
        share.sum(axis=1), share.sum(axis=1) ** 0.75 / (share.sum(axis=1) ** 0.75).sum()
    )
    best = np.log(share / noise)  # each pair's score where the loss's slope is zero
    least = (share * np.log1p(np.exp(-best)) + noise * np.log1p(np.exp(best))).sum()
    assert skipgram.fit_pairs(pairs, 16, 5, 150, 0)[1][-1] == pytest.approx(least, rel=1e-3)


def test_factorize_is_a_truncated_svd():
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(60, 5)) @ rng.normal(size=(5, 60))).astype(np.float32)
    left, values, _ = np.linalg.svd(matrix)
    vectors = factorize(sp.csr_array(matrix), 8, 0)
    np.testing.assert_allclose(
        vectors @ vectors.T, left[:, :5] * values[:5] @ left[:, :5].T, atol=1e-2
    )


@pytest.mark.parametrize("solver", ["factorize", "walks", "gensim"])
def test_every_solver_puts_a_service_beside_its_own_kind(solver):
    plain = {
        "services__solver": solver,
        "services__context": 2,
        "services__passes": 3 if solver == "gensim" else 100,
    }
    stage = fit_services(journeys_of(communities()), model_settings("paper", **plain))
    cosines = unit_rows(stage.vectors) @ unit_rows(stage.vectors).T - 2 * np.eye(len(stage.vectors))
    group = stage.services.code.str[:2].to_numpy()
    assert (group[cosines.argmax(axis=1)] == group).all()


def test_an_unseen_code_is_placed_by_its_parent_or_its_words():
    events = communities()
    group = events.code.str[1].astype(int)
    events["code"] = np.array(["I50.", "J44.", "E11."])[group] + events.code.str[3:]
    events["code_system"] = "ICD10CM"
    events["description"] = np.array(["heart failure", "lung disease", "diabetes"])[group]
    stage = fit_services(journeys_of(events), model_settings())
    new = pd.DataFrame(
        {
            "service_id": ["ICD10CM:J4499", "ICD10CM:Z999", "ICD10CM:Q000"],
            "code_system": "ICD10CM",
            "description": [None, "gestational diabetes", None],
        }
    )
    placed = stage.place(new)
    nearest = (unit_rows(placed.vectors[:2]) @ unit_rows(stage.vectors).T).argmax(axis=1)
    assert list(stage.services.code[nearest].str[:3]) == ["J44", "E11"]
    assert placed.idf[2] == 0 and not placed.vectors[2].any()


def test_codes_of_too_few_people_are_refused():
    with pytest.raises(NotEnoughData, match="shared by 5 people"):
        fit_services(journeys_of(communities(4)), model_settings())


def test_the_neighbour_embeddings_gradient_is_its_cross_entropys():
    rng = np.random.default_rng(0)
    vectors = unit_rows(rng.normal(size=(24, 64))).astype(np.float32)
    shares = sp.triu(sp.random_array((24, 24), density=0.2, rng=0), 1, format="csr")
    shares = (shares / shares.sum() / 2).astype(np.float32)

    def loss(points):
        scores = unit_rows(points) @ unit_rows(points).T / TEMPERATURE
        return logsumexp(scores[~np.eye(24, dtype=bool)]) - 2 * (shares.toarray() * scores).sum()

    direction = rng.normal(size=vectors.shape)
    numeric = (loss(vectors + 1e-5 * direction) - loss(vectors - 1e-5 * direction)) / 2e-5
    exact = gradient(shares, vectors, [np.arange(24)])
    assert (2 / TEMPERATURE * exact * direction).sum() == pytest.approx(numeric, rel=1e-3)
    drawn = [gradient(shares, vectors, np.split(rng.permutation(24), 2)) for _ in range(200)]
    assert np.corrcoef(np.mean(drawn, axis=0).ravel(), exact.ravel())[0, 1] > 0.98


def test_each_drug_is_nearest_to_its_own_diagnosis_with_more_pairs_than_dimensions():
    rng, visit = np.random.default_rng(0), np.repeat(np.arange(1500), 2)
    pair = (60 * rng.random(len(visit)) ** 2).astype(int)  # common ones, and a long tail
    visits = pd.DataFrame({"patient_id": visit, "date": "2020-01-01"})
    given = visits.assign(code=[f"drug_{n}" for n in pair]).sample(frac=0.7, random_state=0)
    journeys = journeys_of(pd.concat([visits.assign(code=[f"ill_{n}" for n in pair]), given]))
    stage = fit_services(journeys, model_settings())
    drugs, ills = (
        unit_rows(stage.lookup_vectors[stage.ids.get_indexer([f"{kind}_{n}" for n in range(60)])])
        for kind in ("drug", "ill")
    )
    assert list((drugs @ ills.T).argmax(axis=1)) == list(range(60))


def test_a_rare_code_is_placed_by_the_parents_that_its_source_gives():
    journeys = journeys_of(communities())
    parents = [[f"LOINC:{code[:2]}"] for code in journeys.services.code]
    journeys = replace(journeys, services=journeys.services.assign(parents=parents))
    stage = fit_services(journeys, model_settings())
    new = pd.DataFrame(
        {"service_id": ["x", "y"], "description": None, "parents": [["LOINC:g2"], None]}
    )
    table, vectors = stage.embed(new)
    assert list(table.vector_of) == ["relatives", "nothing"]
    assert stage.ids[(stage.lookup_vectors @ vectors[0]).argmax()].startswith("g2")


def test_walks_from_several_threads_need_no_openmp():
    script = """
import numpy as np, scipy.sparse as sp
from concurrent.futures import ThreadPoolExecutor
from me2vec_pipeline.embedding.graphs.walks import node2vec_walks
graph = sp.csr_array(1 - np.eye(50))
with ThreadPoolExecutor(4) as pool:
    first, *others = pool.map(lambda _: node2vec_walks(graph, 100, 50, 4, 1, 0), range(8))
assert all((first == other).all() for other in others)"""
    without_openmp = os.environ | {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", script], env=without_openmp, check=True)
