"""The short way from a frame of events to journeys.

The whole reader runs dozens of statements in a new database, which takes some 0.3 s however few
the rows. A frame with one code a row and no bills, adjustments or other tables needs only the rules
for cells, codes and single rows. They are applied here, from the same definitions.
"""

from collections import Counter
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from me2vec_pipeline.config import ReadingSettings
from me2vec_pipeline.embedding.journeys import Journeys, microseconds, offsets_of
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.specialty_votes import SpecialtyVotes
from me2vec_pipeline.inference import row_rules
from me2vec_pipeline.source_types import SOURCES
from me2vec_pipeline.sources.claims import fields_of
from me2vec_pipeline.sources.claims.layouts import Layout
from me2vec_pipeline.sources.reading.quality import Note
from me2vec_pipeline.sources.reading.reader import clean_frame
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.format_1 import naming_for
from me2vec_pipeline.terminology.naming import CURRENT, Naming, Service
from me2vec_pipeline.terminology.spelling import ERA_STARTS, Era

_PLAIN_COLUMNS = {
    *("patient_id", "person_id", "date", "known_at", "code", "code_system", "code_version"),
    *("description", "value", "doctor_id", "specialty", "encounter_id"),
}
_OF_A_PERSON = ("birth_date", "birth_year", "sex")
_NO_BEARING = {*_OF_A_PERSON, "site"}
_ERA_STARTS = np.array(ERA_STARTS, "M8[us]")


def is_plain(layout: Layout) -> bool:
    codes = [(code.system, code.doctor, code.version) for code in layout.codes]
    return (
        layout.has("patient_id", "date")
        and set(layout.columns) <= _PLAIN_COLUMNS | _NO_BEARING
        and codes in ([(None, None, None)], [(None, layout.columns.get("doctor_id"), None)])
        and not layout.unread_codes()
    )


def read_plain(
    frame: InputTable,
    layout: Layout,
    reading: ReadingSettings,
    model: Model | None,
    min_people: int,
    for_windows: bool,
) -> tuple[Journeys, list[Note]] | None:
    """The journeys that the whole reader would give, or None where it is needed after all."""
    naming = naming_for(model)
    rows, quality = clean_frame(frame, fields_of(layout), reading)
    rows, services, service, left_out = _name_services(rows, naming)
    patient, patients = _number_patients(rows)
    doctor_ids = _doctor_ids(rows, model)
    if patients is None or doctor_ids is None:
        return None
    quality += [
        {"table": frame.label, "finding": finding, "rows": count, "place": ""}
        for finding, count in left_out.items()
    ]
    ids = [named.service_id for named in services]
    descriptions = [naming.describe(service_id) for service_id in ids]
    if "description" in rows.column_names:
        # A model places its own codes by their ids, whatever the rows call them.
        wanted = (model.services.ids.get_indexer(ids) < 0)[service] if model else service >= 0
        person = patients.person.to_numpy()[patient]
        people = naming.people_to_describe(min_people)
        for number, text in _shared_texts(rows, service, person, wanted, people).items():
            descriptions[number] = text or descriptions[number]
    table = {
        "service_id": ids,
        "code_system": [named.code_system for named in services],
        "code": [named.code for named in services],
        "description": descriptions,
    }
    # Older models were fitted with every repeat of a diagnosis.
    if naming is CURRENT and len(repeats := _repeated_diagnoses(rows, patient, service, ids)):
        kept = np.delete(np.arange(len(rows)), repeats)
        rows, patient, service = rows.take(kept), patient[kept], service[kept]
    arrays, doctors, votes = _event_arrays(rows, doctor_ids, for_windows)
    arrays = {"time": microseconds(rows["date"].to_numpy()), "service": service} | arrays
    keys = {"patient": patient, **arrays, **({"claimed": votes.claimed} if votes else {})}
    order = pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]).to_numpy()
    return Journeys(
        patients,
        _frame(table),
        doctors,
        offsets_of(np.bincount(patient, minlength=len(patients))),
        window_minutes=SOURCES["claims"].window_minutes,
        votes=votes and votes.of_events(order),
        **{name: array[order] for name, array in arrays.items()},
    ), quality


def _name_services(
    rows: pa.Table, naming: Naming
) -> tuple[pa.Table, list[Service], np.ndarray, Counter[str]]:
    """The rows that are services, those in the order of their ids, each row's number among them,
    and how many rows were left out for each reason."""
    era = np.searchsorted(_ERA_STARTS, rows["date"].to_numpy(), side="right")
    key, cells = era, []
    for name in ("code_system", "code_0", "code_version"):
        numbers, values = _numbered(rows, name)
        key = key * (len(values) + 1) + numbers + 1
        cells.append(np.array([*values, None], object)[numbers])
    spelling, _ = pd.factorize(key)
    first = np.unique(spelling, return_index=True)[1]
    named = [
        naming.name(label, code, version, Era(number)) if code else Service("", None, "", "no code")
        for label, code, version, number in zip(*(c[first] for c in (*cells, era)), strict=True)
    ]
    known = _known_at(rows).to_numpy().view(np.int64)
    first_known = np.full(len(named), np.iinfo(np.int64).max)
    np.minimum.at(first_known, spelling, known)
    shown: dict[str, Service] = {}  # as it was first spelled
    for _, _, _, number in sorted(
        (first_known[n], s.code, s.code_system or "~", n) for n, s in enumerate(named)
    ):
        if not named[number].exclusion:
            shown.setdefault(named[number].service_id, named[number])
    numbers_by_id = {service_id: number for number, service_id in enumerate(sorted(shown))}
    service = np.array([numbers_by_id.get(s.service_id, -1) for s in named], np.int32)[spelling]
    left_out = Counter(named[number].exclusion or "" for number in spelling[service < 0])
    if left_out:
        rows, service = rows.filter(service >= 0), service[service >= 0]
    return rows, [shown[service_id] for service_id in numbers_by_id], service, left_out


def _number_patients(rows: pa.Table) -> tuple[np.ndarray, pd.DataFrame | None]:
    """Person by person, as in a cohort. No table where there is nobody, or the rows disagree."""
    patient, patient_ids = _numbered(rows, "patient_id")
    stated, person_ids = _numbered(rows, "person_id")
    person_of = np.full(len(patient_ids), -1)
    np.maximum.at(person_of, patient, stated)
    if not len(rows) or ((stated >= 0) & (stated != person_of[patient])).any():
        return patient, None
    own = np.array(patient_ids, object)
    person_id = np.where(person_of >= 0, np.array([*person_ids, None], object)[person_of], own)
    person = pd.factorize(person_id, sort=True)[0]
    order = np.argsort(person, kind="stable")
    patients = {
        "patient": np.arange(len(order), dtype=np.int32),
        "patient_id": pd.array(own[order], "str"),
        "person_id": pd.array(person_id[order], "str"),
        "person": person[order],
    }
    if stated := [name for name in _OF_A_PERSON if name in rows.column_names]:
        least = rows.group_by("patient_id", use_threads=False).aggregate(
            [(n, "min") for n in stated]
        )
        least = least.sort_by("patient_id").take(order)
        patients |= {n: least[f"{n}_min"].to_pandas(types_mapper=pd.ArrowDtype) for n in stated}
    return np.argsort(order).astype(np.int32)[patient], pd.DataFrame(patients, copy=False)


def _doctor_ids(rows: pa.Table, model: Model | None) -> set[str] | None:
    """Those that are no placeholders. Whether zeros are one depends on the other doctors, which a
    model has settled already and a new fit leaves to the whole reader."""
    ids = (
        pc.unique(rows["doctor_id"]).drop_null().to_pylist()
        if "doctor_id" in rows.column_names
        else []
    )
    known = set(compress(ids, model.doctors.ids.get_indexer(ids) >= 0)) if model and ids else set()
    others = [name for name in ids if name not in known and name.strip("0")]
    if model is None and len(others) < len(ids):
        return None
    return known.union(compress(others, row_rules.apply_macro("known_doctor", others)))


def _shared_texts(
    rows: pa.Table, service: np.ndarray, person: np.ndarray, wanted: np.ndarray, people: int
) -> dict[int, str | None]:
    text = rows["description"].filter(wanted)
    if text.null_count == len(text):
        return {}
    said = (
        set(zip(service[wanted].tolist(), text.to_pylist(), strict=True))
        if len(text) < 1000
        else ()
    )
    if said and len(dict(said)) == len(said):  # each code has one text, which all its people share
        return dict(said)
    mentions = {"service": service[wanted], "person_id": person[wanted], "description": text}
    mentions["known_at"] = _known_at(rows).filter(wanted)
    return row_rules.shared_descriptions(mentions, people)


def _repeated_diagnoses(
    rows: pa.Table, patient: np.ndarray, service: np.ndarray, ids: list[str]
) -> np.ndarray:
    """The rows that do not count. Only those that share their claim and code are asked about."""
    claim = _numbered(rows, "encounter_id")[0].astype(np.int64)
    is_diagnosis = np.array(row_rules.apply_macro("is_diagnosis", ids), bool)
    asked = np.flatnonzero((claim >= 0) & is_diagnosis[service])
    own_claim = pd.factorize(claim[asked] << 32 | patient[asked])[0]
    _, group, sizes = np.unique(own_claim << 32 | service[asked], False, True, True)
    if not len(asked := asked[sizes[group] > 1]):
        return asked
    some = rows.take(asked)
    cells = {"row": asked, "patient_id": patient[asked], "service": service[asked]}
    for name in ("encounter_id", "known_at", "doctor_id", "specialty", "value"):
        cells[name] = some[name] if name in some.column_names else np.zeros(len(asked), bool)
    return np.setdiff1d(asked, row_rules.counted_once(cells | {"time": some["date"]}))


def _event_arrays(
    rows: pa.Table, doctor_ids: set[str], for_windows: bool
) -> tuple[dict[str, np.ndarray], pd.DataFrame, SpecialtyVotes | None]:
    """What the events have besides a time and a service, their doctors, and the claims' votes."""
    doctor, ids = _numbered(rows, "doctor_id")
    doctor, ids = _renumbered(doctor, [name if name in doctor_ids else None for name in ids])
    stated, spellings = _numbered(rows, "specialty")
    known = row_rules.apply_macro("known_specialty", spellings)
    stated, spellings = _renumbered(np.where(doctor >= 0, stated, -1), known)
    arrays = {"doctor": doctor}
    if for_windows:
        known_at = rows["known_at"] if "known_at" in rows.column_names else None
        arrays["available_at"] = microseconds(row_rules.available_at(rows["date"], known_at))
    if "value" in rows.column_names:
        with np.errstate(over="ignore"):
            value = rows["value"].to_numpy().astype(np.float32)
        if (is_measured := np.isfinite(value)).any():
            arrays["value"] = np.where(is_measured, value, np.float32("nan"))
    if not spellings:
        return arrays, _frame({"doctor_id": ids, "specialty": [None] * len(ids)}), None
    # Spellings that differ in letter case only are one specialty, under the first of them.
    claimed, folded = _renumbered(stated, [name.lower() for name in spellings])
    first = {name.lower(): name for name in reversed(spellings)}
    names = pd.Index([first[name] for name in folded], dtype="str")
    votes = SpecialtyVotes(names, np.full(len(ids), -1), claimed)
    return arrays, votes.decide(_frame({"doctor_id": ids}), votes.tally(doctor)), votes


def _renumbered(numbers: np.ndarray, names: list[Any]) -> tuple[np.ndarray, list[str]]:
    """`numbers` point into `names`, of which some are alike, None or unused. Now none is."""
    used = np.bincount(numbers + 1, minlength=len(names) + 1)[1:] > 0
    number = {name: at for at, name in enumerate(sorted(filter(None, set(compress(names, used)))))}
    return np.array([*(number.get(name, -1) for name in names), -1], np.int32)[numbers], [*number]


def _frame(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({n: pd.array(c, "str") for n, c in columns.items()}, copy=False)


def _numbered(rows: pa.Table, name: str) -> tuple[np.ndarray, list[str]]:
    """Each cell's place among the column's sorted values, or -1 for a blank, and those values."""
    if name not in rows.column_names:
        return np.full(len(rows), -1, np.int32), []
    encoded = rows[name].dictionary_encode().combine_chunks()
    values = np.array(encoded.dictionary.to_pylist(), object)
    order = pc.array_sort_indices(encoded.dictionary).to_numpy()
    place = np.append(np.argsort(order), -1).astype(np.int32)
    at = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return place[at.to_numpy()], values[order].tolist()


def _known_at(rows: pa.Table) -> pa.ChunkedArray:
    return pc.max_element_wise(*(rows[n] for n in ("date", "known_at") if n in rows.column_names))
