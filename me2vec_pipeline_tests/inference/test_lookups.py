import json
import shutil
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from me2vec_pipeline import ME2Vec, terminology
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.errors import UnknownId, UserError
from me2vec_pipeline.inference.lookup import explanation
from me2vec_pipeline.inference.lookup.doctors import similar_doctors
from me2vec_pipeline.inference.lookup.recommendation import recommend
from me2vec_pipeline.inference.lookup.services import code_list, search_services
from me2vec_pipeline.inference.lookup.suggestions import suggest
from me2vec_pipeline_tests.helpers import (
    ROOT,
    cli,
    communities,
    journeys_of,
    model_settings,
)

CODES = [
    "I50.9 I50.22 I50.1 I11.0 I48.91 I25.10 I10 93306 93000 80061 83880 93010 93015 93224",
    "J44.9 J44.1 J45.909 J43.9 J20.9 J18.9 R05.9 94010 94060 71046 94640 94729 94726 71250",
    "E11.9 E11.65 E11.22 E10.9 E78.5 N18.9 E66.9 83036 82947 82043 95251 92250 82962 80053",
]


@pytest.fixture(scope="module")
def events():
    """Bare claims, without descriptions. One patient has a rare code from a rare doctor."""
    events = communities()
    group, number = events.code.str[1].astype(int), events.code.str[3:].astype(int)
    events["code"] = np.array([codes.split() for codes in CODES])[group, number]
    events.loc[(events.code == "I50.1") & (events.patient_id > "p030"), "code"] = "I50.9"
    events.loc[(events.code == "E10.9") & (events.patient_id > "p060"), "code"] = "E11.9"
    events["code_system"] = np.where(events.code.str[0].str.isdigit(), "CPT", "ICD10CM")
    events.loc[0, ["code", "code_system", "doctor_id"]] = "I50.33", "ICD10CM", "locum"
    return events


@pytest.fixture(scope="module")
def journeys(events):
    return journeys_of(events)


@pytest.fixture(scope="module")
def model(journeys):
    return Model.fit(journeys, model_settings(dimensions=32)).with_recommender(journeys)


@pytest.mark.parametrize(
    ("wanted", "seeds"),
    [
        ("i509", "I50.9"),
        ("ICD10CM:I50.22", "I50.22"),
        ("heart failure", "I50.9"),
        ("chronic systolic heart", "I50.22"),
        ("diabetes", "E11.9"),
        ("I50", "I50.9 I50.22 I50.1"),
        ("J43-J44", "J43.9 J44.1 J44.9"),
        (["asthma", "93306"], "J45.909 93306"),
        ("496", "J44.9"),  # ICD-9, which the model never saw
    ],
)
def test_what_a_search_stands_for(model, wanted, seeds):
    search = search_services(model, wanted, 5)
    assert set(search.seeds.code) == set(seeds.split())
    assert len(search.neighbours) == 5 and not set(search.neighbours.code) & set(seeds.split())


def test_neighbours_come_from_every_seed_and_from_the_system_asked_for(model, events):
    near = search_services(model, ["I50.9", "J44.9"], 10, system="cpt").neighbours
    assert set(near.code) < set(CODES[0].split()[7:] + CODES[1].split()[7:])
    assert near.code.isin(CODES[0].split()).any() and near.code.isin(CODES[1].split()).any()
    assert list(near.people) == list(events.groupby("code").patient_id.nunique()[near.code])
    assert search_services(model, "93306", 5, system="DX").neighbours.description.notna().all()
    with pytest.raises(UserError, match="systems are: HCPCS, ICD10CM"):
        search_services(model, "I50.9", 5, system="NDC")


def test_a_stand_in_vector_is_no_neighbour_and_has_none(model):
    assert "I50.33" not in set(search_services(model, "I50.9", 99).neighbours.code)
    assert "locum" not in set(similar_doctors(model, "d0_00", 99).doctor_id)
    with pytest.raises(
        UnknownId, match=r"fewer than 5 people.*Did you mean I50\.9 \(Heart failure"
    ):
        search_services(model, "I50.33", 5)
    with pytest.raises(UnknownId, match="fewer than 5 people"):
        similar_doctors(model, "locum", 5)


@pytest.mark.parametrize(
    ("wanted", "first"),
    [
        ("I5", "I50.9"),
        ("I50.8", "I50.9"),
        ("failing kidney", "N18.9"),
        ("astma", "J45"),
        ("N81.9", "N18.9"),
    ],
)
def test_suggestions_go_by_prefix_and_words_before_spelling(wanted, first):
    known = {"I10": "hypertension", "I50.9": "heart failure", "N18.9": "kidney disease"}
    texts = pd.Series(known | {"J45": "asthma", "I70.8": "atherosclerosis"})
    assert suggest(texts.index.to_series(), wanted, texts)[0] == first


def test_a_code_list_means_the_codes_that_were_shown(model):
    search = search_services(model, "I50", 8)
    search.neighbours.loc[0, "description"] = 'x\n"E11.9",'
    entries = tomllib.loads(code_list(search))["study"]["case_codes"]
    meant = terminology.match_codes(entries, model.services.ids)
    assert list(meant.values()) == [[id_] for id_ in pd.concat(search).service_id]


def test_recommendations_leave_room_for_doctors_who_cannot_be_named(events):
    def fitted(share):
        alone = events.patient_id > f"p{int(150 * (1 - share)):03}"
        own = events.doctor_id.mask(alone, events.doctor_id + events.patient_id)
        journeys = journeys_of(events.assign(doctor_id=own))
        settings = model_settings(doctors__max_steps=2)
        edges = events.assign(own=own).drop_duplicates(["patient_id", "own"])
        named = (edges.groupby("own").own.transform("size") >= 5).mean()
        return Model.fit(journeys, settings).with_recommender(journeys), journeys, named

    model, journeys, named = fitted(0.4)
    totals = recommend(model, journeys, 99).groupby("patient_id").probability.sum()
    np.testing.assert_allclose(totals, named, rtol=1e-5)
    model, journeys, named = fitted(0.8)
    with pytest.raises(UserError, match=f"only {named:.0%} of the doctors"):
        recommend(model, journeys, 5)


def test_nothing_is_explained_about_a_patient_of_unknown_codes(model, journeys):
    unknown = journeys.services.assign(service_id="q" + journeys.services.code, description=None)
    with pytest.raises(UserError, match="no event that the model knows"):
        explanation.explain_patient(model, replace(journeys.take(np.array([3])), services=unknown))


def test_the_command_and_python_agree(finished, tmp_path):
    def ask(*arguments):
        return pd.DataFrame(
            json.loads(cli("similar", *arguments, "--home", finished["home"], "--json"))
        )

    model, out = ME2Vec.load(finished["out"] / "model"), tmp_path / "codes.toml"
    doctor = model.doctor_vectors().index[0][0]
    seeds = ["--service", "heart failure", "--service", "E11.9", "--system", "DX", "--out", out]
    services = ask(*seeds)
    for command, python in (
        (services, model.similar_services(["heart failure", "E11.9"], system="DX")),
        (ask("--doctor", doctor), model.similar_doctors(doctor)),
    ):
        assert list(command) == list(python) and list(command.iloc[:, 0]) == list(python.iloc[:, 0])
        np.testing.assert_allclose(command.similarity, python.similarity, atol=1e-6)
    assert len(tomllib.loads(out.read_text())["study"]["case_codes"]) == 12

    patients = pd.read_parquet(finished["out"] / "patients.parquet")
    vectors = np.stack(patients.embedding)
    cosines = vectors @ vectors[7] / np.linalg.norm(vectors, axis=1)
    nearest = patients.patient_id[np.argsort(-cosines)[1:11]]
    assert list(ask("--patient", patients.patient_id[7]).patient_id) == list(nearest)


def test_a_home_of_format_1_answers_every_look_up(tmp_path):
    fixture = ROOT / "me2vec_pipeline_tests" / "fixtures" / "format_1"
    home = shutil.copytree(fixture / "home", tmp_path / "home")

    def ask(*arguments):
        return pd.DataFrame(json.loads(cli(*arguments, "--home", home, "--json", "-k", 3)))

    service = ask("similar", "--service", "heart failure").service_id[0]
    assert len(ask("similar", "--service", service, "--system", "DX")) == 3
    (cohort,) = home.glob("store/cohort-*")
    patient = pd.read_parquet(cohort / "patients.parquet").patient_id[0]
    assert patient not in set(ask("similar", "--patient", patient).patient_id)
    doctor = ask("recommend", "--patient", patient).doctor_id[0]
    assert doctor not in set(ask("similar", "--doctor", doctor).doctor_id)
    assert ask("explain", "--doctor", doctor).attention.is_monotonic_decreasing
