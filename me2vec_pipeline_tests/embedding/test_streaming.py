"""The service and doctor stages on populations of several shards."""

from dataclasses import dataclass
from functools import partial
from operator import getitem

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from me2vec_pipeline.embedding.doctors import practices
from me2vec_pipeline.embedding.doctors.stage import fit_doctors
from me2vec_pipeline.embedding.graphs.sampling import PrioritySample
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.services import counts
from me2vec_pipeline.embedding.services.stage import fit_services
from me2vec_pipeline.numerics.sparse import unit_rows
from me2vec_pipeline_tests.helpers import communities, journeys_of, model_settings


@dataclass
class Sharded:
    whole: Journeys

    def __getattr__(self, name):
        return getattr(self.whole, name)

    def shards(self):
        return map(self.whole.take, np.array_split(np.arange(len(self.whole)), 7))


@pytest.fixture(scope="module")
def journeys():
    return journeys_of(communities(450))


def test_shards_give_the_vectors_of_the_whole(journeys):
    settings, found = model_settings(), []
    for population in (journeys, Sharded(journeys)):
        services = fit_services(population, settings)
        placed = services.place(journeys.services)
        doctors = fit_doctors(population, placed, settings)
        found.append([services.vectors, services.lookup_vectors, doctors.vectors])
    for whole, sharded in zip(*found, strict=True):
        np.testing.assert_array_equal(whole, sharded)


def test_past_the_bounds_totals_stay_exact_and_structure_survives(journeys, monkeypatch):
    monkeypatch.setattr(counts, "MOST_EVENTS", 2500)
    monkeypatch.setattr(practices, "MOST_EDGES", 1200)
    settings, sharded = model_settings(), Sharded(journeys)
    counted, practised = counts.ServiceCounts.of(sharded, settings), practices.Practices.of(sharded)
    assert (
        counted.whole.counts.sum() <= 2500
        and practised.edges.nnz <= 1200 < journeys.doctor_counts.nnz
    )
    np.testing.assert_array_equal(counted.people, (journeys.service_counts > 0).sum(axis=0))
    np.testing.assert_array_equal(practised.people, (journeys.doctor_counts > 0).sum(axis=0))
    assert (practised.caseloads != journeys.doctor_services()).nnz == 0
    for windows in (counted.whole, counted.short):
        total = windows.weights @ windows.counts.sum(axis=1)
        assert total == pytest.approx(counted.whole.weights.sum() * 24)

    services = fit_services(sharded, settings)
    doctors = fit_doctors(sharded, services.place(journeys.services), settings)
    referrals = doctors.vectors[: len(doctors.doctors), -doctors.referral_dimensions :]
    for vectors, names in ((services.lookup_vectors, services.ids), (referrals, doctors.ids)):
        cosines = unit_rows(vectors) @ unit_rows(vectors).T - 2 * np.eye(len(vectors))
        assert (names.str[:2][cosines.argmax(axis=1)] == names.str[:2]).all()


def test_a_priority_sample_is_unbiased_and_favours_rare_columns():
    rng = np.random.default_rng(0)
    rows = sp.csr_array((rng.random((3000, 3)) < [0.9, 0.3, 0.005]).astype(np.float32))
    estimates, kept = [], []
    for seed in range(40):
        sample = PrioritySample(360, seed, getitem, partial(sp.vstack, format="csr"))
        for part in np.split(np.arange(3000), 5):
            sample.add(rows[part], rows[part], np.diff(rows[part].indptr))
        drawn, weights = sample.result()
        assert drawn.nnz <= 360
        estimates.append(weights @ drawn)
        kept.append(drawn.sum(axis=0) / rows.sum(axis=0))
    bias, error = np.mean(estimates, axis=0) - rows.sum(axis=0), np.std(estimates, axis=0) / 40**0.5
    assert (abs(bias) < 3 * error).all() and (error < 0.03 * rows.sum(axis=0)).all()
    assert np.mean(kept, axis=0)[2] > 0.6 > 0.12 > np.mean(kept, axis=0)[0]


def test_new_doctors_get_the_same_vectors_from_shards(journeys):
    settings = model_settings(doctors__max_steps=2)
    placed = fit_services(journeys, settings).place(journeys.services)
    stage = fit_doctors(journeys.keep_events(journeys.doctor % 5 > 0), placed, settings)
    (table, whole), (again, sharded) = (
        stage.embed(population, placed, 5) for population in (journeys, Sharded(journeys))
    )
    pd.testing.assert_frame_equal(table, again)
    np.testing.assert_allclose(whole, sharded, atol=1e-5)
    assert (table.vector_of == "doctor").all() and len(stage.doctors) < len(table)
