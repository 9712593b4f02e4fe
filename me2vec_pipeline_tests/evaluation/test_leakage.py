"""What a score may not depend on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import roc_auc_score

from me2vec_pipeline.config import nest, resolve
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.evaluation import experiments, outcomes
from me2vec_pipeline.evaluation.baselines.registry import METHODS
from me2vec_pipeline.evaluation.hidden_edges import hide_edges
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import all_results
from me2vec_pipeline_tests.helpers import (
    SMALL,
    cli,
    communities,
    icu_tables,
    journeys_of,
    study,
    vectors,
    write_eicu,
)

SETTINGS = {"dimensions": 16, "evaluation.folds": 3, "evaluation.resamples": 50}
SCORED = "7"


@pytest.fixture(scope="module")
def two_futures(tmp_path_factory):
    """The same stays twice, but after their first day one has other events and other doctors."""
    stays, care, diagnoses = icu_tables()
    changed = [event for event in diagnoses if str(event[0]) != SCORED or event[1] <= 1440]
    changed += [
        (7, 1441 + minute, code)
        for minute in range(9)
        for code in ("brain|finding 1", "aaa|never seen")
    ]
    late = [(7, 1450, "brain medicine", "Managing")] * 3 + [(7, 1450, "aaa medicine", "Consulting")]
    folder = tmp_path_factory.mktemp("futures")
    found = [
        study("eicu", write_eicu(folder / name, stays, *rest))
        for name, rest in (("a", (care, diagnoses)), ("b", (care + late, changed)))
    ]
    return [
        (journeys, samples[samples.task != "readmission"].reset_index(drop=True))
        for journeys, samples, _ in found
    ]


def predictions(journeys, samples, protocol="censored"):
    """The outcome check's, for one task."""
    settings = resolve(nest(SETTINGS | {"evaluation.protocol": protocol}))
    tasks = {"task": outcomes.Task.of(samples, journeys.sample_windows(samples)[1], settings)}
    fitted = Model.fit(journeys, settings) if protocol == "single_fit" else None
    return outcomes.cross_predict(tasks, journeys, samples, fitted, settings)["task"]


def score_of(patient_id, journeys, samples, protocol):
    found = predictions(journeys, samples, protocol)
    (row,) = np.flatnonzero(found.task.samples.patient_id == patient_id)
    return found.ours.loc[row, outcomes.ALL]


PROTOCOLS = pytest.mark.parametrize(
    ("protocol", "unchanged"), [("censored", True), ("refit", True), ("single_fit", False)]
)


@PROTOCOLS
def test_later_events_leave_a_persons_score_unchanged(two_futures, protocol, unchanged):
    scores = [
        score_of(SCORED, journeys, samples[samples.task == "long_stay"], protocol)
        for journeys, samples in two_futures
    ]
    assert np.isclose(*scores, rtol=0, atol=1e-6) == unchanged


def samples_of(journeys, labels, time="2021-01-01", task="task"):
    return journeys.patients.assign(
        task=task,
        window_start=pd.NaT,
        prediction_time=pd.Timestamp(time),
        label=labels,
        weight=1.0,
        site=None,
        sex=None,
        age_years=np.nan,
    )


@PROTOCOLS
def test_so_do_their_later_claims_of_a_doctors_specialty(protocol, unchanged):
    events, scores = communities(90), []
    doctor = events.doctor_id[events.date <= "2020-01-30"].iloc[0]
    for claimed in ("specialty 1", "specialty 2"):
        later = events.iloc[[0] * 300].assign(
            date=pd.date_range("2020-03-01", periods=300), doctor_id=doctor, specialty=claimed
        )
        journeys = journeys_of(pd.concat([events, later]))
        assert journeys.doctors.set_index("doctor_id").specialty[doctor] == claimed
        samples = samples_of(journeys, (np.arange(90) % 3 == 0).astype(int), "2020-01-30")
        scores.append(score_of("p000", journeys, samples, protocol))
    assert np.isclose(*scores, rtol=0, atol=1e-6) == unchanged


@pytest.fixture(scope="module")
def several_stays():
    """Each person's five stays have the same codes, and a label that the codes do not predict. It
    can only be learned by heart, from that person's other stays."""
    rng = np.random.default_rng(0)
    codes, labels = rng.integers(120, size=(80, 10)), rng.permutation(80) % 2
    events = pd.DataFrame(
        [
            (f"{person:02}-{stay}", f"{person:02}", "2020-01-01", f"c{code}")
            for person, own in enumerate(codes)
            for stay in range(5)
            for code in own
        ],
        columns=["patient_id", "person_id", "date", "code"],
    )
    journeys = journeys_of(events)
    return journeys, labels[journeys.patients.person_id.astype(int)]


@pytest.mark.parametrize("by_person", [True, False])
@pytest.mark.parametrize("scorer", ["check", "node_classification", "readmission", "unseen"])
def test_a_persons_stays_stay_on_one_side(several_stays, scorer, by_person):
    journeys, labels = several_stays
    if not by_person:  # which shows that the test would notice
        stays = journeys.patients.assign(
            person_id=journeys.patients.patient_id, person=range(len(journeys))
        )
        journeys = replace(journeys, patients=stays)
    samples = samples_of(journeys, labels, task=scorer)
    if scorer == "check":
        auroc = roc_auc_score(labels, predictions(journeys, samples).rival[outcomes.ALL])
    else:
        settings = resolve(nest(SETTINGS))
        trial = experiments.Trial(METHODS["tf_idf"], settings, journeys, samples, settings)
        draws = getattr(experiments, scorer)(trial).draws
        auroc = max(values[0] for name, values in draws.items() if name.endswith("auroc"))
    assert auroc < 0.7 if by_person else auroc > 0.9


@pytest.mark.parametrize("name", ["me2vec", "tf_idf_svd"])
def test_the_stricter_splits_never_fit_on_a_scored_person(two_futures, name):
    settings, risks = resolve(nest(SETTINGS)), []
    for journeys, samples in two_futures:
        samples = samples.assign(site=samples.patient_id.astype(int) % 7)
        found = experiments.unseen_risks(
            experiments.Trial(METHODS[name], settings, journeys, samples, settings), samples
        )
        risks.append(pd.DataFrame(found)[samples.patient_id == SCORED])
    assert list(risks[0].dropna(axis=1)) == ["people", "sites", "period"]
    np.testing.assert_allclose(*risks, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_hidden_edges_leave_no_event_and_split_no_component(seed):
    journeys = journeys_of(communities(40, seed=seed))
    hidden = hide_edges(journeys, 0.4, 10_000, seed)
    assert len(hidden.patient) == round(0.4 * journeys.doctor_counts.nnz)
    assert (
        journeys.doctor_counts[hidden.patient, hidden.doctor].all()
        and not journeys.doctor_counts[hidden.patient, hidden.negative].any()
    )
    assert not set(zip(hidden.patient, hidden.doctor, strict=True)) & set(
        zip(hidden.rest.journey, hidden.rest.doctor, strict=True)
    )
    assert (
        len(journeys.time) - len(hidden.rest.time)
        == journeys.doctor_counts[hidden.patient, hidden.doctor].sum()
    )
    components = [
        connected_components(sp.block_array([[None, j.doctor_counts], [j.doctor_counts.T, None]]))[
            0
        ]
        for j in (journeys, hidden.rest)
    ]
    assert components[0] == components[1]


def test_what_happened_on_a_hidden_edge_cannot_reach_the_fit():
    events, settings = communities(), resolve(nest(SETTINGS))
    journeys = journeys_of(events)
    hidden = hide_edges(journeys, 0.1, 10_000, 0)
    pairs = list(
        zip(
            journeys.patients.patient_id[hidden.patient],
            journeys.doctors.doctor_id[hidden.doctor],
            strict=True,
        )
    )
    events.loc[events.set_index(["patient_id", "doctor_id"]).index.isin(pairs), "code"] = "g0_0"
    rests = hidden.rest, hide_edges(journeys_of(events), 0.1, 10_000, 0).rest
    for name in ("me2vec", "metapath2vec"):
        first, second = (
            METHODS[name].build(settings, False).fit(rest).links(rest, hidden.patient)
            for rest in rests
        )
        assert (first.queries == second.queries).all() and (first.keys == second.keys).all()


def test_in_an_icu_only_consultations_are_hidden_and_they_lose_their_vote(two_futures):
    journeys = two_futures[0][0]
    hidden = hide_edges(journeys, 0.5, 10_000, 0)
    assert (
        len(hidden.patient) > 50
        and not journeys.doctors.doctor_id[hidden.doctor].str.endswith("medicine").any()
    )
    assert not hidden.rest.doctor_counts[hidden.patient, hidden.doctor].any()
    assert not (hidden.rest.doctor[hidden.rest.offsets[hidden.patient]] == hidden.doctor).any()


def test_events_after_a_label_tables_times_never_reach_its_vectors(tmp_path):
    events = communities()
    labels = pd.DataFrame(
        {
            "patient_id": events.patient_id.unique(),
            "prediction_time": "2020-01-20",
            "label": np.arange(150) % 2,
        }
    )
    labels.to_csv(tmp_path / "labels.csv", index=False)
    telling = events.assign(
        code=events.code.mask(
            (events.date > "2020-01-20") & events.patient_id.str[-1].isin(list("13579")), "outcome"
        )
    )
    found = []
    for name, table in {"plain": events, "telling": telling}.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        options = (
            "--source",
            "claims",
            "--input",
            tmp_path / f"{name}.csv",
            "--set",
            f"labels.file={tmp_path / 'labels.csv'}",
        )
        cli("run", *options, "--no-checks", "--home", tmp_path / "home", *SMALL)
        cli("export", "--home", tmp_path / "home", "--out", tmp_path / name)
        found.append(vectors(tmp_path / name / "samples.parquet")[1])
    assert len(found[0]) == 150
    np.testing.assert_allclose(*found, atol=1e-5)


def test_with_shuffled_labels_every_check_falls_to_chance_and_warns(tmp_path):
    options = (
        "run",
        "--source",
        "eicu",
        "--input",
        write_eicu(tmp_path / "eicu", *icu_tables(600)),
        "--home",
        tmp_path / "home",
        *SMALL,
    )

    def findings(kind):
        (result,) = all_results(Home(tmp_path / "home"), kind)
        checks = [c for name, c in result.checks.items() if name not in ("backtest", "risk_drift")]
        return {finding["task"]: finding for check in checks for finding in check["findings"]}

    learnable = ("specialty", "hospital_death", "link_prediction")
    label_free = ("service_vectors", "patient_vectors")
    cli(*options)
    real = findings("results")
    for task in (*learnable, *label_free):
        assert real[task]["message"].startswith(("wins against", "ties with")), task
    assert real["readmission"]["status"] == "too little data" and not real["readmission"]["metrics"]

    assert "WARNING" in cli(*options, "--set", "evaluation.shuffle_labels=true")
    shuffled = findings("negative_controls")
    for task in (*learnable, "long_stay"):
        assert shuffled[task]["message"].startswith("could be chance"), task
    assert [shuffled[task]["status"] for task in label_free] == ["warning"] * 2
