"""The short way from a frame of events to journeys, for serving a fitted model.

The whole reader runs dozens of statements in a new database, which takes some 0.3 s however few
the rows. Its rules are mostly about rows that repeat, undo or contradict each other. A frame in
which none does needs only the rules for single cells. Any other frame is left to the reader.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from me2vec_pipeline.config import ReadingSettings
from me2vec_pipeline.embedding.journeys import Journeys, latest_moment, microseconds, offsets_of
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.specialty_votes import SpecialtyVotes
from me2vec_pipeline.inference.row_rules import apply_macro
from me2vec_pipeline.source_types import SOURCES
from me2vec_pipeline.sources.claims import fields_of
from me2vec_pipeline.sources.claims.events import ODD_CODE
from me2vec_pipeline.sources.claims.layouts import Layout
from me2vec_pipeline.sources.claims.telling import candidates, tells
from me2vec_pipeline.sources.reading.quality import Note
from me2vec_pipeline.sources.reading.reader import clean_frame
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.sources.results import Units, scales_of
from me2vec_pipeline.storage.format_1 import naming_for
from me2vec_pipeline.terminology.results import beyond, bound_factor
from me2vec_pipeline.terminology.spelling import ERA_STARTS, Era

_OF_A_PERSON = ("birth_date", "birth_year", "sex")
_PLAIN_COLUMNS = {
    *("patient_id", "person_id", "date", "known_at", "code", "code_system", "code_version"),
    *("description", "value", "doctor_id", "specialty", "encounter_id", "site", *_OF_A_PERSON),
    *("unit", "operator"),
}
_ERA_STARTS = np.array(ERA_STARTS, "M8[us]")


class NotPlain(Exception):
    """The frame needs a rule that only the whole reader has."""


def is_plain(layout: Layout) -> bool:
    codes = [(code.system, code.doctor, code.version) for code in layout.codes]
    return (
        layout.has("patient_id", "date")
        and set(layout.columns) <= _PLAIN_COLUMNS
        and codes in ([(None, None, None)], [(None, layout.columns.get("doctor_id"), None)])
        and not layout.unread_codes()
    )


def read_plain(
    frame: InputTable, layout: Layout, reading: ReadingSettings, model: Model
) -> tuple[Journeys, list[Note]]:
    """What the whole reader would give. Raises NotPlain where that is not certain."""
    rows, quality = clean_frame(frame, fields_of(layout), reading)
    if not len(rows) or rows["code_0"].null_count or model.event_rules.get("drop_repeats"):
        raise NotPlain
    for field, (_, names) in candidates(layout).items():
        if any(tells(name, rows[field].unique().drop_null().to_pylist()) for name in names):
            raise NotPlain
    service, services = _services(rows, model)
    _refuse_repeated_diagnoses(rows, service, services, model)
    patient, patients = _patients(rows)
    doctor, doctors, votes = _doctors(rows, model)
    if "doctor_id" in rows.column_names and (
        lost := int((doctor < 0).sum()) - rows["doctor_id"].null_count
    ):
        finding = "a placeholder in place of an id"
        quality.append({"table": "doctors", "finding": finding, "rows": lost, "place": ""})
    times = [
        microseconds(rows[n].to_numpy()) for n in ("date", "known_at") if n in rows.schema.names
    ]
    available_at = latest_moment(np.array(times)).max(axis=0)
    arrays = {"time": times[0], "service": service, "doctor": doctor, "available_at": available_at}
    if "value" in rows.column_names:
        arrays["value"], units = _values(rows, service, services, model.units)
        if units:
            services["unit"] = pd.Series(units, dtype="str")
    keys = {"patient": patient, **arrays, **({"claimed": votes.claimed} if votes else {})}
    order = pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]).to_numpy()
    return Journeys(
        patients,
        services,
        doctors,
        offsets_of(np.bincount(patient)),
        window_minutes=SOURCES["claims"].window_minutes,
        votes=votes and votes.of_events(order),
        **{name: array[order] for name, array in arrays.items()},
    ), quality


def _services(rows: pa.Table, model: Model) -> tuple[np.ndarray, pd.DataFrame]:
    """Each must be a service, with one spelling and one description."""
    naming, known = naming_for(model), model.services.services
    era = np.searchsorted(_ERA_STARTS, rows["date"].to_numpy(), side="right")
    names = ("code_system", "code_0", "code_version", "era", "description")
    spelling, spellings = _distinct(rows.append_column("era", [era]), names)
    likely = _odd(zip(known.code_system, known.code, strict=True))
    if not all(apply_macro("is_plain_code", list(_odd(spellings)), likely)):
        raise NotPlain
    named = [
        (naming.name(label, code, version, Era(era)), text)
        for label, code, version, era, text in spellings
    ]
    number, ids = _numbered([service.service_id for service, _ in named])
    if len(set(named)) > len(ids) or any(
        service.exclusion or (text and naming.excludes(text)) for service, text in set(named)
    ):
        raise NotPlain
    listed = [
        (*s[:3], text or naming.describe(s.service_id), None) for s, text in sorted(set(named))
    ]
    columns = ["service_id", "code_system", "code", "description", "unit"]
    return number[spelling], pd.DataFrame(listed, columns=columns, dtype="str")


def _odd(spellings: Iterable[tuple]) -> Iterator[str]:
    """Those that the reader would look into, each as its system, a tab and its code."""
    for label, code, *_ in spellings:
        if re.search(ODD_CODE, code):
            yield f"{label if isinstance(label, str) else ''}\t{code}"


def _values(
    rows: pa.Table, service: np.ndarray, services: pd.DataFrame, learned: Units
) -> tuple[np.ndarray, dict[int, str | None]]:
    """The values, and each service's unit. It must be stated in one way, and no result be a word."""
    if min(rows[name].null_count for name in ("value_word", "value_unit")) < len(rows):
        raise NotPlain
    value, units = rows["value"].to_numpy().copy(), {}
    if {"unit", "operator"} & set(rows.column_names) and (given := ~np.isnan(value)).any():
        measured = rows.append_column("service", [service]).filter(given)
        kind, kinds = _distinct(measured, ("service", "unit", "operator"))
        stated, ids = {number: text for number, text, _ in kinds}, services.service_id.tolist()
        scales = {n: scales_of(ids[n], [(datetime.min, t)], learned)[t] for n, t in stated.items()}
        if any(text != stated[number] or scales[number].part for number, text, _ in kinds):
            raise NotPlain
        steps = [(bound_factor(sign), scales[n].factor, scales[n].shift) for n, _, sign in kinds]
        bound, factor, shift = np.array(steps)[kind].T
        value[given] = beyond(value[given], bound) * factor + shift
        units = {number: scale.new_unit for number, scale in scales.items()}
    return value.astype(np.float32), units


def _refuse_repeated_diagnoses(
    rows: pa.Table, service: np.ndarray, services: pd.DataFrame, model: Model
) -> None:
    if "encounter_id" in rows.column_names:
        ids = services.service_id.tolist()
        is_diagnosis = np.array(apply_macro("is_header_code", ids, model.services.ids))
        claimed = rows.append_column("service", [service])
        claimed = claimed.filter(is_diagnosis[service] & rows["encounter_id"].is_valid().to_numpy())
        place = _places(claimed, ("patient_id", "encounter_id", "service"))
        if place.max(initial=-1) + 1 < len(place):
            raise NotPlain


def _patients(rows: pa.Table) -> tuple[np.ndarray, pd.DataFrame]:
    """Person by person, as in a cohort. All rows of a patient must say the same of them."""
    stated = [name for name in _OF_A_PERSON if name in rows.column_names]
    patient, found = _distinct(rows, ("patient_id", "person_id", *stated))
    if len({row[0] for row in found}) < len(found):
        raise NotPlain
    number, people = _numbered([(person or own, own, *rest) for own, person, *rest in found])
    person_id, patient_id, *facts = zip(*people, strict=True)
    patients = {
        "patient": np.arange(len(people), dtype=np.int32),
        "patient_id": pd.array(patient_id, "str"),
        "person_id": pd.array(person_id, "str"),
        "person": _numbered(person_id)[0],
    }
    for name, values in zip(stated, facts, strict=True):
        patients[name] = pd.array(values, pd.ArrowDtype(rows[name].type))
    return number[patient], pd.DataFrame(patients, copy=False)


def _doctors(
    rows: pa.Table, model: Model
) -> tuple[np.ndarray, pd.DataFrame, SpecialtyVotes | None]:
    """Zeros must be a doctor whom the model knows, and a specialty must have one spelling."""
    pair, pairs = _distinct(rows, ("doctor_id", "specialty"))
    given, stated = zip(*pairs, strict=True)
    zeros = {name for name in given if name and not name.strip("0")}
    real = apply_macro("known_doctor", given, model.doctors.ids)
    number, ids = _numbered([n if n in zeros else r for n, r in zip(given, real, strict=True)])
    known = apply_macro("known_specialty", stated)
    spelled = [name if doctor >= 0 else None for name, doctor in zip(known, number, strict=True)]
    claimed, names = _numbered([name and (name.lower(), name) for name in spelled])
    if len(dict(names)) < len(names) or any(name not in model.doctors.ids for name in zeros):
        raise NotPlain
    doctor, doctors = number[pair], pd.DataFrame({"doctor_id": ids, "specialty": None}, dtype="str")
    if not names:
        return doctor, doctors, None
    spellings = pd.Index(dict(names).values(), dtype="str")
    votes = SpecialtyVotes(spellings, np.full(len(ids), -1), claimed[pair])
    return doctor, votes.decide(doctors, votes.tally(doctor)), votes


def _distinct(rows: pa.Table, names: Sequence[str]) -> tuple[np.ndarray, list[tuple]]:
    """Each row's place among the distinct rows of these columns, and those. Absent is blank."""
    place = _places(rows, names)
    firsts = np.unique(place, return_index=True)[1]
    columns = [
        rows[name].take(firsts).to_pylist() if name in rows.column_names else [None] * len(firsts)
        for name in names
    ]
    return place, list(zip(*columns, strict=True))


def _places(rows: pa.Table, names: Sequence[str]) -> np.ndarray:
    place = np.zeros(len(rows), np.int64)
    for name in set(names) & set(rows.column_names):
        cells = rows[name].combine_chunks().dictionary_encode("encode")
        place = pd.factorize(place * len(cells.dictionary) + cells.indices.to_numpy())[0]
    return place


def _numbered(values: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    """Each value's place among the sorted distinct ones, or -1 for None, and those."""
    number = {value: at for at, value in enumerate(sorted(set(values) - {None}))}
    return np.array([number.get(value, -1) for value in values], np.int32), list(number)
