"""One suite of behaviour for ME2Vec and every rival."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from me2vec_pipeline.errors import NotApplicable
from me2vec_pipeline.evaluation import classifiers, lstm
from me2vec_pipeline.evaluation.baselines.metapath2vec import metapath_walks
from me2vec_pipeline.evaluation.baselines.registry import (
    LINKS,
    METHODS,
    NODES,
    READMISSION,
    SEQUENCES,
    UNSEEN,
)
from me2vec_pipeline.evaluation.hidden_edges import hide_edges
from me2vec_pipeline.evaluation.metrics import ranking
from me2vec_pipeline.numerics.sparse import unit_rows
from me2vec_pipeline_tests.helpers import communities, journeys_of, model_settings

GROUP = np.arange(150) % 3


def entering(*experiments):
    """The methods that give vectors."""
    return [
        name
        for name, entry in METHODS.items()
        if set(experiments) & set(entry.experiments) and entry.classifier != "its own"
    ]


def build(name):
    return METHODS[name].build(model_settings("paper" if "paper" in name else "default"), False)


def dense(features):
    return features.toarray() if sp.issparse(features) else features


@pytest.fixture(scope="module")
def journeys():
    return journeys_of(communities())


@pytest.mark.parametrize("name", entering(NODES, READMISSION))
def test_patients_fall_into_the_planted_communities_every_time(journeys, name):
    first, again = (build(name).fit(journeys).patients_ for _ in range(2))
    assert (dense(first) == dense(again)).all()
    assert (
        classifiers.predict(first[:75], GROUP[:75], first[75:]).argmax(axis=1) == GROUP[75:]
    ).mean() > 0.9


@pytest.mark.parametrize("name", entering(UNSEEN))
def test_unseen_patients_do_too(journeys, name):
    method = build(name).fit(journeys.take(np.arange(75)))
    found = classifiers.predict(
        method.patients_, GROUP[:75], method.transform(journeys.take(np.arange(75, 150)))
    )
    assert (found.argmax(axis=1) == GROUP[75:]).mean() > 0.9


@pytest.mark.parametrize("name", sorted(set(entering(LINKS)) - {"popularity"}))
def test_hidden_doctors_match_better_than_negative_samples(journeys, name):
    hidden = hide_edges(journeys, 0.1, 1000, 0)
    links = build(name).fit(hidden.rest).links(hidden.rest, hidden.patient)
    match = np.concatenate(
        [
            (links.queries * links.keys[doctor]).sum(axis=1)
            for doctor in (hidden.doctor, hidden.negative)
        ]
    )
    assert (
        ranking(np.repeat([1, 0], len(hidden.doctor)), match)["auroc"](np.ones(len(match))) > 0.62
    )


@pytest.mark.parametrize("name", sorted({*entering(SEQUENCES), "deepwalk"} - {"random"}))
def test_services_fall_into_them(journeys, name):
    vectors, group = (
        unit_rows(build(name).service_vectors(journeys)),
        journeys.services.code.str[:2].to_numpy(),
    )
    assert (
        group[(vectors @ vectors.T - 2 * np.eye(len(group))).argmax(axis=1)] == group
    ).mean() > 0.9


@pytest.mark.parametrize("name", ["metapath2vec", "line2_doctors"])
def test_a_method_that_needs_doctors_says_so(name):
    with pytest.raises(NotApplicable, match="no doctors"):
        build(name).fit(journeys_of(communities().drop(columns=["doctor_id", "specialty"])))


def test_a_metapath_follows_its_types_and_weights():
    edges = sp.csr_array(np.array([[1.0, 3.0], [0.0, 0.0]]))
    paths = metapath_walks([(edges, 2), (edges.T.tocsr(), 0)], 2000, 5, 0)
    assert (paths[1::2, 1:] == -1).all() and (paths[0::2, 0::2] == 0).all()
    assert (paths[0::2, 1::2] == 3).mean() == pytest.approx(0.75, abs=0.03)


def test_the_lstm_repeats_on_any_number_of_threads(journeys):
    services, rows, risks = build("random").service_vectors(journeys), np.arange(150), []
    before = torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            splits, recipe = np.split(rows, [90, 120]), lstm.Recipe(64, 20, 2, 0.01)
            risks.append(lstm.train_and_score(services, journeys, rows % 2, splits, recipe, 0))
    finally:
        torch.set_num_threads(before)
    assert (risks[0] == risks[1]).all()


def test_the_lstm_learns_and_padding_changes_nothing(journeys):
    services, rows = build("random").service_vectors(journeys), np.arange(150)
    labels = (GROUP == 0).astype(int)
    risk = lstm.train_and_score(
        services,
        journeys,
        labels,
        (rows[:90], rows[90:120], rows[120:]),
        lstm.Recipe(16, 20, 20, 0.01),
        0,
    )
    assert ranking(labels[120:], risk)["auroc"](np.ones(30)) > 0.95

    model, sequence = lstm.Recurrent(services, 8).eval(), torch.tensor([[3, 1, 4, 0, 0]])
    torch.testing.assert_close(
        model(sequence, sequence > 0), model(sequence[:, :3], sequence[:, :3] > 0)
    )
