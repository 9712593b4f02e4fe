"""Data so small or so disconnected that a graph has no edge, or a stage nothing to learn."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from me2vec_pipeline.embedding.journeys import MINUTE, Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.numerics.factorize import factorize
from me2vec_pipeline_tests.helpers import model_settings

PRESETS = {
    "default": {"doctors__max_steps": 2},
    "paper": {"doctors__max_steps": 2, "services__passes": 2, "patients__epochs": 1},
}


def journeys_from(patient, service, doctor, specialties=2):
    """From each event's numbers, with `patient` ascending."""
    patient, service, doctor = (np.asarray(a, np.int32) for a in (patient, service, doctor))
    people, doctors = np.arange(patient.max() + 1), np.arange(doctor.max() + 1)
    codes = [f"c{number}" for number in range(service.max() + 1)]
    named = [f"s{number % specialties}" if specialties else None for number in doctors]
    return Journeys(
        patients=pd.DataFrame(
            {
                "patient": people,
                "patient_id": people.astype(str),
                "person_id": people.astype(str),
                "person": people,
            }
        ),
        services=pd.DataFrame(
            {"service_id": codes, "code_system": None, "code": codes, "description": None},
            dtype="str",
        ),
        doctors=pd.DataFrame({"doctor_id": doctors.astype(str), "specialty": named}, dtype="str"),
        offsets=np.searchsorted(patient, np.arange(len(people) + 1)),
        service=service,
        doctor=doctor,
        time=np.arange(len(patient)) * MINUTE,
        window_minutes=60,
    )


def assert_fits(journeys, settings):
    model = Model.fit(journeys, settings).with_recommender(journeys)
    services = model.embed_services(journeys.services)[1]
    doctors = model.embed_doctors(journeys, model.place(journeys))[1]
    for vectors, rows in (
        (model.embed(journeys), len(journeys)),
        (services, len(journeys.services)),
        (doctors, len(journeys.doctors)),
    ):
        assert vectors.shape == (rows, 16) and vectors.dtype == np.float32
        assert np.isfinite(vectors).all()
    return model


EACH = np.arange(30)
SHAPES = {
    "no two codes meet": (EACH, EACH % 3, EACH % 2),
    "no two doctors share a patient": (EACH // 2, EACH % 4, EACH // 10),
    "one code": (EACH // 3, EACH * 0, EACH % 3),
    "one doctor": (EACH // 3, EACH % 4, EACH * 0),
    "one code and no doctor": (EACH, EACH * 0, EACH * 0 - 1),
    "everyone is the same": (EACH // 3, EACH % 3, EACH % 3),
    "doctors who give only rare codes": (EACH // 2, EACH * (EACH % 2), EACH % 2),
}


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("shape", SHAPES)
def test_degenerate_data_gives_every_common_code_a_vector(shape, preset):
    journeys = journeys_from(*SHAPES[shape])
    model = assert_fits(journeys, model_settings(preset, min_people=2, **PRESETS[preset]))
    placed = model.place(journeys)
    assert placed.vectors[placed.own_row >= 0].any(axis=1).all()


@pytest.mark.parametrize("seed", range(24))
def test_random_tiny_data_is_fitted_or_refused_as_too_little(seed):
    rng = np.random.default_rng(seed)
    events, patients, services, doctors = rng.integers(1, [40, 12, 6, 6])
    journeys = journeys_from(
        np.sort(rng.integers(patients, size=events)),
        rng.integers(services, size=events),
        rng.integers(-1, doctors, size=events),
        specialties=seed % 4,
    )
    preset, least = "default" if seed % 3 else "paper", int(rng.integers(1, 4))
    settings = model_settings(preset, min_people=least, **PRESETS[preset])
    try:
        assert_fits(journeys, settings)
    except NotEnoughData as error:
        assert f"shared by {least} people" in str(error) and least > 1


@pytest.mark.parametrize("size", [1, 5, 40])
def test_a_graph_without_edges_has_vectors_of_zeros(size):
    vectors = factorize(sp.csr_array((size, size), dtype=np.float32), 8, 0)
    assert vectors.shape == (size, 8) and not vectors.any()
