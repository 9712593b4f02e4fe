"""Synthetic people and their care. Days count from `FIRST_DAY`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from me2vec_pipeline.synthetic.catalogue import DIAGNOSIS, DRUG, PROCEDURE, Catalogue
from me2vec_pipeline.synthetic.conditions import (
    BLOOD_SIGNS,
    COMPLICATION,
    CONDITIONS,
    HOSPITAL,
    HOSPITAL_STAY,
    LEUKEMIA,
    OFFICE_VISIT,
    PRIMARY_CARE,
    SPECIALTIES,
    TRAITS,
)
from me2vec_pipeline.synthetic.network import Network

FIRST_DAY = np.datetime64("2016-01-01")
YEAR = 365.25
_SIGNS, _LEUKEMIA = CONDITIONS.index(BLOOD_SIGNS), CONDITIONS.index(LEUKEMIA)
_SPECIALTY = np.array([SPECIALTIES.index(condition.specialty) for condition in CONDITIONS])


def _rates(name: str) -> np.ndarray:
    return np.array([getattr(condition, name) for condition in CONDITIONS])


@dataclass(frozen=True)
class Population:
    people: pd.DataFrame  # age, female, region, start, end, died
    events: pd.DataFrame  # person, day, service, doctor (-1 at a pharmacy), visit
    admissions: pd.DataFrame  # person, admitted, discharged


def draw_population(
    size: int, years: int, network: Network, catalogue: Catalogue, rng: np.random.Generator
) -> Population:
    days = round(years * YEAR)
    people = _people(size, days, network, rng)
    illnesses = _illnesses(people, days, network, rng)
    admissions = _admissions(people, illnesses, network, rng)
    visits = pd.concat(
        [_office_visits(people, illnesses, network, rng), _hospital_days(admissions, rng)],
        ignore_index=True,
    )
    events = _claims(visits, illnesses, network, catalogue, rng)
    return Population(people, events, admissions[["person", "admitted", "discharged"]])


def _people(size: int, days: int, network: Network, rng: np.random.Generator) -> pd.DataFrame:
    age = np.clip(rng.normal(58, 17, size), 5, 95)
    frailty = 0.5 * (age - 58) / 17 + rng.normal(0, 0.85, size)
    start = np.where(rng.random(size) < 0.85, 0, rng.integers(days // 2, size=size))
    leaves = np.where(rng.random(size) < 0.9, days - 1, rng.integers(days // 2 + 90, days, size))
    dies = start + 90 + rng.exponential(YEAR / (0.008 * np.exp(frailty)))
    region = rng.integers(network.regions, size=size)
    return pd.DataFrame(
        {
            "age": age,
            "female": rng.random(size) < 0.52,
            "frailty": frailty,
            "care_seeking": rng.lognormal(-0.25, 0.45, size),
            "region": region,
            "family_doctor": network.local(region, SPECIALTIES.index(PRIMARY_CARE), rng),
            "start": start,
            "end": np.minimum(leaves, dies).astype(int),
            "died": dies <= leaves,
        }
    )


def _illnesses(
    people: pd.DataFrame, days: int, network: Network, rng: np.random.Generator
) -> pd.DataFrame:
    """One row a person and condition, in person order, with when it is active and who treats it."""
    size = len(people)
    traits = rng.normal(size=(size, len(TRAITS))) + 0.35 * people.frailty.to_numpy()[:, None]
    traits[:, TRAITS.index("none")] = 0
    log_odds = (
        logit(_rates("prevalence"))
        + np.outer((people.age - 60) / 20, _rates("ageing"))
        + traits[:, [TRAITS.index(condition.trait) for condition in CONDITIONS]]
        - 0.3
    )
    has = rng.random(log_odds.shape) < expit(log_odds)
    onset = np.where(rng.random(has.shape) < 0.7, 0, rng.integers(days, size=has.shape))
    until = np.full(has.shape, days)

    # Harmless blood signs come and go. Before leukemia they are likelier, and last until it is found.
    onset[:, _SIGNS] = rng.integers(-300, days, size)
    until[:, _SIGNS] = onset[:, _SIGNS] + rng.integers(150, 800, size)
    onset[:, _LEUKEMIA] = rng.integers(days // 4, days, size)
    prodrome = has[:, _LEUKEMIA] & (rng.random(size) < 0.7)
    has[prodrome, _SIGNS] = True
    until[prodrome, _SIGNS] = onset[prodrome, _LEUKEMIA]
    onset[prodrome, _SIGNS] = until[prodrome, _SIGNS] - rng.integers(200, 900, prodrome.sum())

    person, condition = np.nonzero(has)
    family_doctor = people.family_doctor.to_numpy()[person]
    referred = rng.random(len(person)) < _rates("referral")[condition]
    specialist = network.refer(family_doctor, _SPECIALTY[condition], rng)
    illnesses = pd.DataFrame(
        {
            "person": person,
            "condition": condition,
            "first": np.maximum(onset[has], people.start.to_numpy()[person]),
            "last": np.minimum(until[has], people.end.to_numpy()[person]),
            "doctor": np.where(referred, specialist, family_doctor),
            "severity": rng.lognormal(0, 0.4, len(person)),
        }
    )
    return illnesses[illnesses["last"] > illnesses["first"]].reset_index(drop=True)


def _occasions(
    illnesses: pd.DataFrame, a_year: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """The rows of `illnesses`, each repeated for every day of a Poisson process while it is active."""
    years = (illnesses["last"] - illnesses["first"]) / YEAR
    counts = rng.poisson(a_year * illnesses.severity * years)
    occasions = illnesses.iloc[np.repeat(np.arange(len(illnesses)), counts)].reset_index(drop=True)
    return occasions.assign(day=rng.integers(occasions["first"], occasions["last"] + 1))


def _office_visits(
    people: pd.DataFrame, illnesses: pd.DataFrame, network: Network, rng: np.random.Generator
) -> pd.DataFrame:
    seeking = people.care_seeking.to_numpy()[illnesses.person]
    visits = _occasions(illnesses, _rates("visits_a_year")[illnesses.condition] * seeking, rng)
    # The family doctor shares a specialist's patients, and a colleague sometimes stands in.
    chance = rng.random(len(visits))
    doctor = np.where(chance < 0.25, people.family_doctor.to_numpy()[visits.person], visits.doctor)
    stand_in = network.local(network.region[doctor], network.specialty[doctor], rng)
    return visits.assign(doctor=np.where(chance > 0.95, stand_in, doctor), in_hospital=False)[
        ["person", "condition", "day", "doctor", "in_hospital"]
    ]


def _admissions(
    people: pd.DataFrame, illnesses: pd.DataFrame, network: Network, rng: np.random.Generator
) -> pd.DataFrame:
    frailty, end = people.frailty.to_numpy(), people.end.to_numpy()
    risk = _rates("admissions_a_year")
    a_year = risk[illnesses.condition] * np.exp(0.3 * frailty[illnesses.person])
    stays, waves = _occasions(illnesses, a_year, rng), []
    while True:
        person = stays.person.to_numpy()
        # How ill someone was shows only partly, in complications and the length of the stay.
        gravity = 0.5 * frailty[person] + rng.normal(0, 0.8, len(stays))
        nights = 1 + rng.poisson(2 * np.exp(0.4 * gravity))
        stays = stays.assign(
            gravity=gravity, discharged=np.minimum(stays.day + nights, end[person])
        )
        waves.append(stays)
        returns = rng.random(len(stays)) < expit(-3.1 + 0.8 * gravity + 2.5 * risk[stays.condition])
        stays = stays.assign(day=stays.discharged + rng.integers(2, 31, len(stays)))
        stays = stays[returns & (stays.day < end[person])]
        if stays.empty:
            break
    stays = pd.concat(waves).sort_values(["person", "day"], kind="stable")
    in_bed_until = (
        stays.groupby("person").discharged.cummax().groupby(stays.person.to_numpy()).shift()
    )
    stays = stays[~(stays.day <= in_bed_until)].reset_index(drop=True)
    region = people.region.to_numpy()[stays.person]
    hospitalist = network.local(region, SPECIALTIES.index(HOSPITAL), rng)
    return stays.rename(columns={"day": "admitted"}).assign(hospitalist=hospitalist)


def _hospital_days(admissions: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    stay = np.repeat(np.arange(len(admissions)), admissions.discharged - admissions.admitted + 1)
    days = admissions.iloc[stay].reset_index(drop=True)
    night = days.groupby(stay).cumcount()
    complicated = rng.random(len(days)) < expit(-2 + 1.2 * days.gravity)
    ward = np.where(complicated, CONDITIONS.index(COMPLICATION), CONDITIONS.index(HOSPITAL_STAY))
    return pd.DataFrame(
        {
            "person": days.person,
            "condition": np.where(night == 0, days.condition, ward),
            "day": days.admitted + night,
            "doctor": days.hospitalist,
            "in_hospital": True,
        }
    )


def _claims(
    visits: pd.DataFrame,
    illnesses: pd.DataFrame,
    network: Network,
    catalogue: Catalogue,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Each visit's lines: its reason, a fee, tests, drugs, other illnesses and stray codes."""
    visits = visits.sort_values(["person", "day"], kind="stable")
    person, reason, day, doctor, in_hospital = (visits[name].to_numpy() for name in visits.columns)
    size = len(visits)
    first, last = (np.searchsorted(illnesses.person, person, side) for side in ("left", "right"))
    other = rng.integers(first, last)
    active = (illnesses["first"].to_numpy()[other] <= day) & (
        day <= illnesses["last"].to_numpy()[other]
    )
    kinds_of_line = (
        (reason, DIAGNOSIS, np.ones(size, int)),
        (np.full(size, CONDITIONS.index(OFFICE_VISIT)), PROCEDURE, (~in_hospital).astype(int)),
        (reason, PROCEDURE, rng.poisson(0.6, size) + in_hospital),
        (reason, DRUG, rng.poisson(0.5, size)),
        (
            illnesses.condition.to_numpy()[other],
            DIAGNOSIS,
            (active & (rng.random(size) < 0.45)).astype(int),
        ),
        (rng.integers(_LEUKEMIA, size=size), DIAGNOSIS, (rng.random(size) < 0.1).astype(int)),
    )
    lines = []
    diagnoses: list[np.ndarray] = []
    for condition, kind, count in kinds_of_line:
        visit = np.repeat(np.arange(size), count)
        chance = rng.random(len(visit)) ** network.coding_style[doctor[visit]]
        unattributed = (kind == DRUG) & (rng.random(len(visit)) < 0.3)
        service = catalogue.draw(condition[visit], kind, chance)
        new = np.ones(len(visit), bool)
        if kind == DIAGNOSIS:  # which a claim states once
            for earlier in diagnoses:
                new &= earlier[visit] != service
            diagnoses.append(np.full(size, -1))
            diagnoses[-1][visit] = service
        lines.append((visit[new], service[new], np.where(unattributed, -1, doctor[visit])[new]))
    visit, service, line_doctor = (np.concatenate(column) for column in zip(*lines, strict=True))
    order = np.argsort(visit, kind="stable")
    visit = visit[order]
    return pd.DataFrame(
        {
            "person": person[visit],
            "day": day[visit],
            "service": service[order],
            "doctor": line_doctor[order],
            "visit": visit,
        }
    )
