import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from me2vec_pipeline.config import resolve_model
from me2vec_pipeline.embedding.doctors import attention
from me2vec_pipeline.embedding.doctors.edge_ops import HAS_DGL, Edges
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.inference import billing
from me2vec_pipeline.numerics.optimize import Adam, tensor, to_arrays
from me2vec_pipeline_tests.helpers import (
    cli,
    communities,
    icu_tables,
    journeys_of,
    model_settings,
    refusal,
    study,
    write_eicu,
)


def counts_of(doctors, services, seed=0):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 9, (doctors, services)) * (rng.random((doctors, services)) < 0.4)
    counts[:, 0] += 1
    return counts.astype(np.float32)


def network_of(vectors, rng=None, **settings):
    size, doctors = len(vectors), model_settings(**settings).doctors
    weights = attention.initial_weights(size, 16, 16, 3, doctors, np.random.default_rng(rng or 0))
    placed = PlacedServices(vectors, np.ones(size, np.float32), np.arange(size), None, None, None)
    return attention.Network(weights, np.zeros(4, np.float32), placed)


@pytest.mark.parametrize("seed", range(3))
def test_attention_is_equations_1_to_3(seed):
    rng, counts = np.random.default_rng(seed), counts_of(6, 9, seed)
    s = rng.normal(size=(9, 16)).astype(np.float32)
    network = network_of(s, rng, preset="paper")
    found, _ = network.apply(sp.csr_array(counts))

    w, a = (to_arrays(network.weights)[name] for name in ("W", "a"))
    for j, row in enumerate(counts):
        d, heads = row @ s / row.sum(), []
        for k in range(4):
            e = {
                i: np.concatenate(a[:, k]) @ np.concatenate([d @ w[:, k], s[i] @ w[:, k]])
                for i in row.nonzero()[0]
            }
            e = {i: np.exp(x if x > 0 else 0.2 * x) for i, x in e.items()}
            mixed = sum(x / sum(e.values()) * (s[i] @ w[:, k]) for i, x in e.items())
            heads.append(np.where(mixed > 0, mixed, np.expm1(mixed)))
        np.testing.assert_allclose(found[j], np.concatenate(heads), atol=1e-5)


def test_a_count_adds_its_services_second_value_by_attention():
    counts, s = counts_of(6, 9), np.random.default_rng(1).normal(size=(9, 16)).astype(np.float32)
    network = network_of(s, doctors__count_values=True, doctors__count_prior=False)
    found, w = network(sp.csr_array(counts)), to_arrays(network.weights)

    mixed = np.zeros((6, 4, 4))
    for j, i, shares in zip(*counts.nonzero(), found.attention.tolist(), strict=True):
        for k, share in enumerate(shares):
            mixed[j, k] += share * s[i] @ (w["W"] + np.log(counts[j, i]) * w["W_count"])[:, k]
    expected = np.where(mixed > 0, mixed, np.expm1(mixed)).reshape(6, 16)
    np.testing.assert_allclose(found.vectors.tolist(), expected, atol=1e-5)


def test_placing_many_doctors_holds_one_batchs_attention_at_a_time(monkeypatch):
    attend, made, held = attention._attend, [], []

    def watched(*arguments):
        held.append(sum(earlier() is not None for earlier in made))
        mixed, weights = attend(*arguments)
        made.append(weakref.ref(weights))
        return mixed, weights

    monkeypatch.setattr(attention, "_attend", watched)
    monkeypatch.setattr(attention, "_EDGES_A_BATCH", 20)
    network_of(np.ones((9, 16), np.float32)).apply(sp.csr_array(counts_of(40, 9)))
    assert len(held) > 5 and not any(held)


@pytest.mark.skipif(not HAS_DGL, reason="DGL has no wheel for this platform, or a GPU is in use")
def test_dgl_and_plain_torch_agree_on_values_and_gradients():
    counts = counts_of(40, 30)
    counts[[3, -1]] = 0
    matrix, found = sp.csr_array(counts), []
    for use_dgl in (True, False):
        torch.manual_seed(0)
        scores, values = (
            torch.randn(matrix.nnz, 4, requires_grad=True),
            torch.randn(30, 4, 8, requires_grad=True),
        )
        edges = Edges(matrix, use_dgl)
        mixed = edges.aggregate(values, edges.softmax(scores))
        found.append([mixed, *torch.autograd.grad(mixed.square().sum(), [scores, values])])
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


def test_our_adam_is_torchs():
    ours, theirs = (tensor(np.arange(5, dtype=np.float32)).requires_grad_() for _ in range(2))
    optimizer, reference = Adam([ours], 0.1), torch.optim.AdamW([theirs], 0.05, weight_decay=0.1)
    for _ in range(20):
        optimizer.descend(ours.sin().sum(), 0.05)
        reference.zero_grad()
        theirs.sin().sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_missing_specialties_are_inferred(preset):
    events = communities()
    events.loc[events.doctor_id.str.endswith("00"), "specialty"] = None
    settings = model_settings(preset, services__solver="factorize", patients__epochs=1)
    doctors = Model.fit(journeys_of(events), settings).doctors.doctors.dropna(
        subset="specialty_probability"
    )
    assert doctors[["doctor_id", "specialty"]].to_numpy().tolist() == [
        [f"d{g}_00", f"specialty {g}"] for g in range(3)
    ]


def test_a_rare_doctor_takes_their_specialtys_vector_and_a_new_one_gets_their_own():
    events = communities()
    events.loc[
        (events.patient_id == "p001") & events.code.str.startswith("g1"), ["doctor_id", "specialty"]
    ] = "rare", None
    model = Model.fit(journeys_of(events), model_settings())
    assert "rare" not in set(model.doctors.doctors.doctor_id)

    journeys = journeys_of(events.replace({"doctor_id": {"d2_05": "new"}}))
    doctors, vectors = model.embed_doctors(journeys, model.place(journeys))
    found = doctors.reset_index().set_index("doctor_id")
    assert found.loc[["rare", "new"], ["specialty", "vector_of"]].to_numpy().tolist() == [
        ["specialty 1", "specialty"],
        ["specialty 2", "doctor"],
    ]
    nearest = (
        model.doctors.vectors[: model.doctors.doctors.shape[0]] @ vectors[found["index"]["new"]]
    ).argmax()
    assert model.doctors.doctors.doctor_id[nearest].startswith("d2")


def test_a_stay_without_a_specialty_is_kept_and_given_one(tmp_path):
    journeys, _, _ = study("eicu", write_eicu(tmp_path / "eicu", *icu_tables()))
    model = Model.fit(journeys, model_settings())
    names = np.array([*model.doctors.doctors.doctor_id, *model.doctors.specialties])
    unattended = journeys.doctor < 0
    inferred = pd.Series(names[model.doctors.assign(journeys, model.place(journeys))[unattended]])
    organ = journeys.services.code.str.split("|").str[0].to_numpy()[journeys.service[unattended]]
    assert unattended.any() and (inferred == organ + " medicine").all()


@pytest.mark.parametrize(
    "lacking",
    [["doctor_id", "specialty"], ["specialty"], "all but one specialty", "a second visit"],
)
def test_gaps_in_the_doctors_still_give_useful_vectors(lacking):
    events = communities()
    if lacking == "all but one specialty":
        events["specialty"] = "general"
    elif lacking == "a second visit":
        events["doctor_id"] = events.index.astype(str)
    else:
        events = events.drop(columns=lacking)
    journeys = journeys_of(events)
    vectors = Model.fit(journeys, model_settings()).with_recommender(journeys).embed(journeys)
    nearest = (vectors @ vectors.T - 9 * np.eye(150)).argmax(axis=1)
    assert (nearest % 3 == np.arange(150) % 3).all()


def test_the_specialty_command(tmp_path):
    billed = (
        communities(300)
        .groupby(["doctor_id", "specialty", "code"])
        .size()
        .reset_index(name="count")
    )
    billed["doctor_id"] = billed.doctor_id.replace("d0_00", "=1+1")
    billed.loc[billed.doctor_id.isin(["=1+1", "d2_03"]), "specialty"] = None
    billed.to_csv(tmp_path / "billing.csv", index=False, sep=";")
    cli(
        "specialty",
        "--input",
        tmp_path / "billing.csv",
        "--out",
        tmp_path / "out.csv",
        "--set",
        "dimensions=16",
    )
    found = pd.read_csv(tmp_path / "out.csv")
    assert found[["doctor_id", "specialty"]].to_numpy().tolist() == [
        ["'=1+1", "specialty 0"],
        ["d2_03", "specialty 2"],
    ]
    assert found.probability.between(0.5, 1).all()
    assert "names the input" in refusal(
        "specialty", "--input", tmp_path / "billing.csv", "--out", tmp_path / "billing.csv"
    )


def overlapping_billing(doctors):
    """Eight specialties that bill much alike, so that a network can be sure only by memorizing."""
    rng = np.random.default_rng(0)
    habits, labels = rng.dirichlet(np.full(150, 0.8), 8), np.arange(doctors) % 8
    counts = sp.csr_array(rng.multinomial(4, habits[labels]).astype(np.float32))
    codes = [f"c{number}" for number in range(150)]
    services = pd.DataFrame({"service_id": codes, "code_system": None, "description": None})
    table = pd.DataFrame(
        {"doctor_id": np.arange(doctors).astype(str), "specialty": labels.astype(str)}
    )
    return table, services, counts, resolve_model("default", billing.SETTINGS | {"dimensions": 32})


@pytest.mark.parametrize("labelled", [160, 1000])
def test_inferred_specialties_are_right_as_often_as_they_claim(labelled):
    doctors, *rest = overlapping_billing(labelled + 2000)
    blanked = doctors.assign(specialty=doctors.specialty[:labelled])
    inferred = billing.infer_specialties(blanked, *rest)
    right = (inferred.specialty.to_numpy() == doctors.specialty[labelled:].to_numpy()).mean()
    assert 0.3 < right < 0.8
    two_standard_errors = (1 / labelled + 1 / 2000) ** 0.5
    assert inferred.probability.mean() == pytest.approx(right, abs=two_standard_errors)


def test_the_audit_puts_swapped_specialties_first_and_skips_what_it_cannot_judge(tmp_path):
    billed = communities(300).value_counts(["doctor_id", "specialty", "code"]).reset_index()
    for doctor, stated in {"d0_03": "specialty 1", "d2_07": "specialty 0", "d1_01": "lone"}.items():
        billed.loc[billed.doctor_id == doctor, "specialty"] = stated
    billed.loc[len(billed)] = "odd", "specialty 1", "q", 5
    billed.to_csv(tmp_path / "in.csv", index=False)
    files = ("--input", tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    assert "no answer for 2 more" in cli("specialty", "--audit", *files, "--set", "dimensions=16")
    ranked = pd.read_csv(tmp_path / "out.csv")
    first = ranked.head(2).set_index("doctor_id").likeliest_specialty.to_dict()
    assert first == {"d0_03": "specialty 0", "d2_07": "specialty 2"}
    assert list(ranked["rank"]) == list(range(1, 36)) and ranked.probability.is_monotonic_increasing


def test_one_claims_text_does_not_become_a_busy_doctors_specialty():
    events = communities()
    theirs = events.index[events.doctor_id == "d1_04"]
    events.loc[theirs, "specialty"] = ["Seen with Zqxmarker", *[None] * (len(theirs) - 1)]
    stage = Model.fit(journeys_of(events), model_settings()).doctors
    assert stage.specialties == ["specialty 0", "specialty 1", "specialty 2"]
    assert stage.doctors.set_index("doctor_id").specialty["d1_04"] == "specialty 1"


def test_a_new_doctors_specialty_is_not_taken_from_another_patients_claims():
    events = communities()
    model = Model.fit(journeys_of(events), model_settings())
    two = events[events.patient_id.isin(["p000", "p001"])].assign(doctor_id="new")
    two["specialty"] = np.where(two.patient_id == "p000", None, "specialty 2")
    journeys = journeys_of(two)
    rows = model.doctors.assign(journeys, model.place(journeys)) - len(model.doctors.doctors)
    assert list(rows) == [0] * 24 + [2] * 24
