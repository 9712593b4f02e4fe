"""`RiskModel`: what it learns, what it may not see, what it says and what it saves."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from me2vec_pipeline import ME2Vec
from me2vec_pipeline.errors import NotEnoughData, UserError
from me2vec_pipeline.inference import risk_serving
from me2vec_pipeline.inference.risk import RiskModel
from me2vec_pipeline.prediction.reasons import NO_REASON, SEPARATOR
from me2vec_pipeline.terminology import describe
from me2vec_pipeline_tests.risk_data import DAY, LABORATORY, TELLING, planted

KEYS = ["patient_id", "prediction_time"]


@pytest.fixture(scope="module")
def taught():
    return planted(2000, 0)


@pytest.fixture(scope="module")
def new():
    return planted(1500, 1)


@pytest.fixture(scope="module")
def model(taught):
    embedding = ME2Vec(16, settings={"patients.encoder_steps": 20})
    return RiskModel(embedding, further_columns=["frailty"]).fit(
        taught.events, taught.samples, taught.patients
    )


def test_codes_values_age_and_further_columns_all_count(model, new):
    risk = model.predict(new.events, new.samples, new.patients).risk
    # Without any one of the four causes, the correlation could not pass 0.9.
    assert np.corrcoef(logit(risk), logit(new.truth))[0, 1] > 0.93
    assert risk.sum() == pytest.approx(new.truth.sum(), rel=0.12)
    assert np.polyfit(logit(risk), logit(new.truth), 1)[0] == pytest.approx(1, abs=0.15)


def test_a_model_needs_the_columns_that_it_learned_from(model, new):
    with pytest.raises(UserError, match="must have too: frailty"):
        model.predict(new.events, new.samples[KEYS], new.patients)


def test_weights_undo_case_control_sampling(model, taught, new):
    samples = taught.samples
    drawn = samples[(samples.label == 1) | (samples.index % 5 == 0)]
    drawn = drawn.assign(weight=np.where(drawn.label == 1, 1, 5))
    weighted = RiskModel(model.embedding_).fit(taught.events, drawn, taught.patients)
    risk = weighted.predict(new.events, new.samples, new.patients).risk
    assert drawn.label.mean() > 2.5 * new.truth.mean()
    assert risk.mean() == pytest.approx(new.truth.mean(), rel=0.15)


def test_nothing_after_the_prediction_changes_a_risk_or_its_reasons(model, new):
    samples = new.samples.head(200).assign(prediction_time=DAY - pd.Timedelta(days=100))
    later = new.events.date > samples.prediction_time[0]
    changed = new.events.copy()
    changed.loc[later, ["code", "code_system", "value", "specialty"]] = (
        TELLING,
        "ICD10CM",
        99,
        "Urology",
    )
    before, after = (
        model.predict(e, samples, new.patients, reasons=3) for e in (new.events, changed)
    )
    pd.testing.assert_frame_equal(before, after, rtol=1e-5)
    assert before.reasons.nunique() > 50


def test_removing_a_listed_reason_lowers_the_risk(model, new):
    listed = model.predict(new.events, new.samples, new.patients, reasons=3)
    service = new.events.code_system + ":" + new.events.code.str.replace(".", "")
    name = service.map({s: describe(s) or s for s in service.unique()})
    for place in range(3):
        reason = (
            listed.reasons[listed.reasons != NO_REASON].str.split(SEPARATOR).str[place].dropna()
        )
        named = reason.str.replace(r", (once|\d+ times), .*", "", regex=True)
        samples = new.samples.loc[named.index]
        gone = new.events.patient_id.map(named.set_axis(samples.patient_id)) == name
        assert new.events.patient_id[gone].nunique() == len(samples) > 10
        without = model.predict(new.events[~gone], samples, new.patients).risk.dropna()
        assert (without < listed.risk[without.index]).all()


def test_reasons_are_plain_words_with_the_treating_doctor(model):
    days = [41, 80, 80, 200, 5, 3]
    events = pd.DataFrame(
        {
            "patient_id": 7,
            "date": DAY - pd.to_timedelta(days, "D"),
            "code": [TELLING] * 4 + ["I10", LABORATORY],
            "code_system": ["ICD10CM"] * 5 + ["LOINC"],
            "value": [None] * 5 + [15.5],
            "doctor_id": ["d0", "d1", "d1", "d0", "d3", None],
            "specialty": [
                "Cardiology",
                "Family practice",
                "Family practice",
                "Cardiology",
                None,
                None,
            ],
        }
    )
    samples = pd.DataFrame({"patient_id": [7], "prediction_time": DAY, "frailty": 0.0}, ["mine"])
    patients = pd.DataFrame({"patient_id": ["7"], "birth_date": "1950-02-01", "sex": "female"})
    row = model.predict(events, samples, patients, reasons=2).loc["mine"]
    assert set(row.reasons.split(SEPARATOR)) == {
        "Lymphocytosis (symptomatic), 3 times, last 41 days ago",
        "LOINC:718-7, once, 3 days ago, value 15.5",
    }
    assert (row.doctor_id, row.specialty) == ("d0", "Cardiology")


def test_a_doctor_of_no_stated_specialty_gets_the_models(model, new):
    stated, inferred = (
        model.predict(events, new.samples.head(50), new.patients, reasons=1)
        for events in (new.events, new.events.assign(specialty=None))
    )
    assert stated.specialty.count() > 20
    assert inferred.specialty[stated.specialty.notna()].equals(stated.specialty.dropna())


def test_routine_care_gives_way_to_a_specific_reason_and_visits_are_counted_in_words():
    rng = np.random.default_rng(0)
    visits, ill = rng.integers(1, 15, 600), rng.random(600) < 0.3
    rows = [(p, 20 * (k + 1), "VISIT", "office") for p in range(600) for k in range(visits[p])]
    rows += [(p, 10, "ICD10CM", "I50.9") for p in np.flatnonzero(ill)]
    events = pd.DataFrame(rows, columns=["patient_id", "ago", "code_system", "code"])
    events["date"] = DAY - pd.to_timedelta(events.pop("ago"), "D")
    label = rng.random(600) < 0.04 * visits + 0.4 * ill
    samples = pd.DataFrame({"patient_id": range(600), "prediction_time": DAY, "label": label})
    model = RiskModel(ME2Vec(8, settings={"patients.encoder_steps": 1})).fit(events, samples)
    reasons = model.predict(events, samples, reasons=3).reasons
    assert reasons[ill & (visits > 7)].str.startswith("Heart failure, unspecified, once").all()
    assert set(reasons[~ill & (visits == 14)]) == {"14 office visits in the last year"}


def test_a_risk_depends_on_its_own_patient_alone(model, new):
    together = model.predict(new.events, new.samples, new.patients).risk
    for row in (3, 500):
        own = new.events[new.events.patient_id == new.samples.patient_id[row]]
        alone = model.predict(own, new.samples.loc[[row]], new.patients).risk
        assert alone[row] == pytest.approx(together[row], rel=1e-4)


def test_an_unknown_patient_has_no_risk(model, new):
    samples = new.samples.head(2).assign(patient_id=[new.samples.patient_id[0], "nobody"])
    scored = model.predict(new.events, samples, new.patients, reasons=1)
    assert scored.iloc[0].notna().all() and scored.iloc[1].isna().all()
    assert model.predict(new.events, samples.head(0), new.patients, reasons=1).empty


def test_a_saved_model_gives_the_same_risks_and_is_served(model, new, tmp_path):
    expected = model.predict(new.events, new.samples, new.patients, reasons=2)
    for _ in range(2):  # saving again replaces it
        model.save(tmp_path / "m")
    loaded = RiskModel.load(tmp_path / "m")
    pd.testing.assert_frame_equal(
        loaded.predict(new.events, new.samples, new.patients, reasons=2), expected
    )

    asked = new.samples.rename(columns={"frailty": "column_frailty"}).drop(columns="label")
    served = risk_serving._load_pyfunc(str(tmp_path / "m"))
    answer = served.predict(new.events.merge(asked).merge(new.patients)).set_index("patient_id")
    np.testing.assert_allclose(answer.risk[new.samples.patient_id], expected.risk, rtol=1e-4)

    damaged = tmp_path / "m" / "outcome-0.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-4] + b"\1\2\3\4")
    with pytest.raises(UserError, match="damaged"):
        RiskModel.load(tmp_path / "m")


def test_nothing_that_few_people_have_is_saved(model, taught, tmp_path):
    """Three people, each with many samples, have a code, a specialty, a value and a category."""
    few = taught.samples.head(3).assign(label=1, ward="Zqxward", frailty=987654.0)
    repeated = [few.assign(prediction_time=DAY + pd.Timedelta(days=k)) for k in range(30)]
    samples = pd.concat([*repeated, taught.samples[3:600].assign(ward="general")])
    own = few[["patient_id"]].assign(
        date=DAY, code="Zqxcode", code_system="Zqxsystem", value=987654.0
    )
    events = pd.concat([taught.events, own.assign(doctor_id="Zqxdoctor", specialty="Zqxspecialty")])
    reading = RiskModel(model.embedding_, further_columns=["ward", "frailty"])
    reading.fit(events, samples, taught.patients).save(tmp_path / "m")
    files = [path for path in (tmp_path / "m").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} <= {".json", ".safetensors", ".parquet"}
    for path in files:
        assert not re.search(rb"(?i)zqx|987654|p0-\d", path.read_bytes()), path.name
    loaded = RiskModel.load(tmp_path / "m").models_.tasks["outcome"].predictors[0]
    assert loaded.features.attributes.scales["column_frailty"].spread < 2


@pytest.mark.parametrize("people", [4, 9, 40])
def test_tiny_data_gives_probabilities(model, people):
    events, samples, patients, _ = planted(people, people)
    samples["label"] = np.arange(people) < 2
    fitted = RiskModel(model.embedding_).fit(events, samples, patients)
    assert fitted.predict(events, samples, patients, reasons=3).risk.between(0, 1, "neither").all()


def test_bad_samples_are_refused(model, taught):
    def fit(**changes):
        RiskModel(model.embedding_).fit(taught.events, taught.samples.assign(**changes))

    with pytest.raises(NotEnoughData, match="fewer than 2 people have the outcome"):
        fit(label=0)
    with pytest.raises(NotEnoughData, match="same patient ids"):
        fit(patient_id="other")
    with pytest.raises(UserError, match="labels must be"):
        fit(label=np.where(taught.samples.index == 7, 2, taught.samples.label))
    with pytest.raises(UserError, match="weight"):
        fit(weight=-1)
