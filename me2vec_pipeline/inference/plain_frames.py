"""The short way from a frame of events to journeys.

The whole reader runs dozens of statements in a new database, which takes some 0.3 s however few
the rows. A frame with one code a row and no bills, adjustments or other tables needs only the rules
for cells, codes and single rows. They are applied here, from the same definitions.
"""

import os
import threading
from collections import Counter
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from me2vec_pipeline.config import ReadingSettings
from me2vec_pipeline.embedding.journeys import Journeys, microseconds, offsets_of
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.specialty_votes import SpecialtyVotes
from me2vec_pipeline.source_types import SOURCES
from me2vec_pipeline.sources.claims import fields_of
from me2vec_pipeline.sources.claims.layouts import Layout
from me2vec_pipeline.sources.reading.quality import Note
from me2vec_pipeline.sources.reading.reader import clean_frame
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage import sql
from me2vec_pipeline.storage.migrations import naming_for
from me2vec_pipeline.terminology.naming import CURRENT, Naming, Service
from me2vec_pipeline.terminology.spelling import ERA_STARTS, Era

_TEXT = pa.dictionary(pa.int32(), pa.string())
_ROWS = pa.schema(
    {"patient_id": pa.int32(), "service": pa.int32(), "value": pa.float64()}
    | dict.fromkeys(("time", "known_at"), pa.timestamp("us"))
    | dict.fromkeys(("service_id", "doctor_id", "specialty"), _TEXT)
    | {"encounter_id": pa.string(), "is_doctor": pa.bool_()}
)
_PLAIN_COLUMNS = {
    *("patient_id", "person_id", "date", "known_at", "code", "code_system", "code_version"),
    *("description", "value", "doctor_id", "specialty", "encounter_id"),
}
_NO_BEARING = {"birth_date", "birth_year", "sex", "site", "quantity"}
_ERA_STARTS = np.array(ERA_STARTS, "M8[us]")
_warm = threading.local()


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
) -> tuple[Journeys, list[Note]] | None:
    """The journeys that the whole reader would give, or None where it is needed after all."""
    naming = naming_for(model)
    rows, quality = clean_frame(frame, fields_of(layout), reading)
    rows, services, service, left_out = _name_services(rows, naming)
    patient, patients = _number_patients(rows)
    doctor, doctor_ids = _numbered(rows, "doctor_id")
    # Whether zeros are an id depends on the other doctors. A model has settled that already.
    is_zeros = np.array([not name.strip("0") for name in doctor_ids], bool)
    if patients is None or (model is None and is_zeros.any()):
        return None
    is_known = model.doctors.ids.get_indexer(doctor_ids) >= 0 if model else is_zeros
    is_doctor = pa.array([*is_known, False], mask=np.append(~is_known & ~is_zeros, False))
    quality += [
        {"table": frame.label, "finding": finding, "rows": count, "place": ""}
        for finding, count in left_out.items()
    ]
    cells = {name: rows[name] for name in _ROWS.names if name in rows.column_names}
    cells |= {"patient_id": patient, "service": service, "time": rows["date"]}
    cells["is_doctor"] = is_doctor.take(doctor % len(is_doctor))
    ids = [named.service_id for named in services]
    cells["service_id"] = pa.DictionaryArray.from_arrays(service, pa.array(ids, pa.string()))
    # Older models were fitted with every repeat of a diagnosis.
    counted = "plain_counted" if "encounter_id" in cells and naming is CURRENT else "plain_named"
    columns = [cells.get(field.name, pa.nulls(len(rows), field.type)) for field in _ROWS]
    events = _query(f"FROM plain_events({counted})", pa.Table.from_arrays(columns, schema=_ROWS))

    descriptions = [naming.describe(service_id) for service_id in ids]
    if "description" in rows.column_names:
        # A model places its own codes by their ids, whatever the rows call them.
        wanted = (model.services.ids.get_indexer(ids) < 0)[service] if model else service >= 0
        person = patients.person.to_numpy()[patient]
        people = naming.people_to_describe(min_people)
        for number, text in _shared_texts(rows, service, person, wanted, people):
            descriptions[number] = text or descriptions[number]
    table = {
        "service_id": ids,
        "code_system": [named.code_system for named in services],
        "code": [named.code for named in services],
        "description": descriptions,
    }
    return _journeys(events, patients, pd.DataFrame(table, dtype="str")), quality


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
        "patient_id": own[order],
        "person_id": person_id[order],
        "person": person[order],
    }
    return np.argsort(order).astype(np.int32)[patient], pd.DataFrame(patients)


def _shared_texts(
    rows: pa.Table, service: np.ndarray, person: np.ndarray, wanted: np.ndarray, people: int
) -> list[tuple[int, str | None]]:
    if not wanted.any() or rows["description"].null_count == len(rows):
        return []
    mentions = {"service": service, "person_id": person, "description": rows["description"]}
    query = f"""SELECT service, arg_max_null(description, since) AS description
                FROM shared_descriptions(plain_rows, {people:d}) GROUP BY service"""
    found = _query(query, pa.table(mentions | {"known_at": _known_at(rows)}).filter(wanted))
    return list(zip(*found.to_pydict().values(), strict=True))


def _journeys(events: pa.Table, patients: pd.DataFrame, services: pd.DataFrame) -> Journeys:
    doctor, doctor_ids = _numbered(events, "doctor")
    stating = pc.if_else(events["doctor"].is_valid(), events["specialty"], None)
    stated, spellings = _numbered(pa.table({"specialty": stating}), "specialty")
    # Spellings that differ in letter case only are one specialty, under the first of them.
    _, first, folded = np.unique([s.lower() for s in spellings], True, True)
    claimed = np.append(folded, -1).astype(np.int32)[stated]
    arrays: dict[str, Any] = {
        "time": microseconds(events["time"].to_numpy()),
        "service": events["service"].to_numpy(),
        "doctor": doctor,
        "available_at": microseconds(events["available_at"].to_numpy()),
        "value": events["value"].to_numpy() if events["value"].null_count < len(events) else None,
    }
    patient = events["patient"].to_numpy()
    keys = [patient, *(array for array in arrays.values() if array is not None), claimed]
    order = pc.sort_indices(
        pa.table(keys, names := [*map(str, range(len(keys)))]), [(n, "ascending") for n in names]
    ).to_numpy()
    doctors, votes = pd.DataFrame({"doctor_id": doctor_ids, "specialty": None}, dtype="str"), None
    if spellings:
        specialties = pd.Index([spellings[row] for row in first], dtype="str")
        votes = SpecialtyVotes(specialties, np.full(len(doctors), -1), claimed[order])
        doctors = votes.decide(doctors, votes.tally(doctor[order]))
    return Journeys(
        patients,
        services,
        doctors,
        offsets_of(np.bincount(patient, minlength=len(patients))),
        window_minutes=SOURCES["claims"].window_minutes,
        votes=votes,
        **{name: array if array is None else array[order] for name, array in arrays.items()},
    )


def _numbered(rows: pa.Table, name: str) -> tuple[np.ndarray, list[str]]:
    """Each cell's place among the column's sorted values, or -1 for a blank, and those values."""
    if name not in rows.column_names:
        return np.full(len(rows), -1, np.int32), []
    values = pc.unique(rows[name]).drop_null().sort()
    return pc.index_in(rows[name], values).fill_null(-1).to_numpy(), values.to_pylist()


def _known_at(rows: pa.Table) -> pa.ChunkedArray:
    return pc.max_element_wise(*(rows[n] for n in ("date", "known_at") if n in rows.column_names))


def _query(query: str, rows: pa.Table) -> pa.Table:
    """Run on this thread's open connection, which holds the macros and never any rows."""
    if getattr(_warm, "process", None) != os.getpid():
        _warm.keeper = ExitStack()
        _warm.db, _warm.process = _warm.keeper.enter_context(sql.connect()), os.getpid()
        _warm.db.register("plain_rows", _ROWS.empty_table())
        sql.run_script(_warm.db, "sources/plain_frame")
        # For one patient, planning is most of a query, and the optimizer is 3 of its 8 ms.
        _warm.db.execute("SET threads = 1; PRAGMA disable_optimizer")
    _warm.db.register("plain_rows", rows)
    try:
        return _warm.db.sql(query).to_arrow_table()
    finally:
        _warm.db.unregister("plain_rows")
