"""Claims in the user's own layout: long or wide, in one table or several."""

import fnmatch
from collections import Counter

from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.aliases import guess_codes, guess_columns
from me2vec_pipeline.sources.layouts import Layout, Mapping, matches, read_layout, refuse
from me2vec_pipeline.sources.reading.discovery import named
from me2vec_pipeline.sources.reading.staging import Field, Kind, Stager
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.sql import run_script, scalar

KINDS: dict[str, Kind] = {
    "patient_id": "id",
    "person_id": "id",
    "date": "date",
    "code": "code",
    "code_system": "code",
    "description": "text",
    "doctor_id": "id",
    "specialty": "text",
    "encounter_id": "id",
    "known_at": "date",
    "birth_date": "date",
    "birth_year": "integer",
    "death_date": "end_date",
    "sex": "text",
    "site": "id",
    "admission_date": "date",
    "discharge_date": "end_date",
    "enrolment_start": "date",
    "enrolment_end": "end_date",
}
ROLES = ("events", "demographics", "admissions", "enrolment", "providers", "dictionary")
_ESSENTIAL = {
    "events": ("patient_id", "date"),
    "demographics": ("patient_id",),
    "admissions": ("patient_id", "admission_date"),
    "enrolment": ("patient_id", "enrolment_start"),
    "providers": ("doctor_id",),
    "dictionary": ("code",),
}


def select(found: list[InputTable], settings: Settings) -> list[InputTable]:
    tables = [table for table, _ in _mappings(found, settings)]
    copies = Counter((t.path.parent, t.name) for t in tables if t.path and ":" not in t.label)
    for (_, name), count in copies.items():
        if count > 1:
            raise UserError(
                f"{settings.input} holds '{name}' in {count} formats, which would count its rows "
                "more than once. Keep one, or name it in the input."
            )
    return tables


def load(stager: Stager, tables: list[InputTable], settings: Settings) -> None:
    load_mapped(stager, _mappings(tables, settings))


def _mappings(found: list[InputTable], settings: Settings) -> list[tuple[InputTable, Mapping]]:
    if not settings.tables:
        return [(table, Mapping(settings.columns, settings.codes)) for table in found]
    mapped: dict[InputTable, Mapping] = {}
    for name, entry in settings.tables.items():
        pattern = entry.path.lower()
        tables = [t for t in found if pattern == t.label.lower()]
        tables = tables or [t for t in found if fnmatch.fnmatchcase(t.label.lower(), pattern)]
        if not (tables := tables or named(found, pattern)):
            raise UserError(f"{settings.input} has no table '{entry.path}' (tables.{name}.path).")
        mapping = Mapping(settings.columns | entry.columns, entry.codes or settings.codes)
        mapped |= dict.fromkeys(tables, mapping)
    return list(mapped.items())


def load_mapped(stager: Stager, mapped: list[tuple[InputTable, Mapping]]) -> None:
    layouts = [(table, mapping, read_layout(table, mapping)) for table, mapping in mapped]
    _refuse_gaps(layouts)
    stager.stage("claims_nothing", [], {name: Field(kind) for name, kind in KINDS.items()})
    parts = {role: ["FROM claims_nothing"] for role in ROLES}
    for number, (table, _, layout) in enumerate(layouts):
        if not layout.roles:
            stager.note(table.label, "not read: none of its columns is known", 0)
            continue
        view = f"claims_{number}"
        query = stager.read(f"{view}_rows", table, layout.header, _fields(layout))
        stager.union(view, ["FROM claims_nothing", query])
        for role in layout.roles:
            if role == "events":
                parts[role].append(_events(stager, view, table, layout))
            else:
                parts[role].append(f"FROM {view}")
    for role, queries in parts.items():
        stager.union(f"claims_{role}", queries)
    run_script(stager.db, "sources/claims/contract")


def _refuse_gaps(layouts: list[tuple[InputTable, Mapping, Layout]]) -> None:
    """Stop before reading if a table of events, or a mapped column, would be passed over."""
    for table, mapping, layout in layouts:
        guessed = guess_columns(layout.header)
        has_codes = bool(layout.codes or guess_codes(layout.header) or "code" in guessed)
        near_misses = [name for name in layout.lacks() if name != "code" and name not in guessed]
        looks_like_events = len(near_misses) + (not has_codes) <= 1
        if layout.lacks() and looks_like_events and not layout.roles:
            raise refuse(table, layout, mapping)
    if not any("events" in layout.roles for _, _, layout in layouts):
        table, mapping, layout = min(layouts, key=lambda entry: len(entry[2].lacks()))
        raise refuse(table, layout, mapping)
    wanted: dict[str, str] = {}
    for _, mapping, _ in layouts:
        wanted |= {column: f"columns.{name}" for name, column in mapping.columns.items()}
        wanted |= {
            c: "codes" for group in mapping.codes for c in (group.columns, group.doctor) if c
        }
    for column, setting in wanted.items():
        if not any(matches(layout.header, column) for _, _, layout in layouts):
            raise UserError(f"No input table has the column '{column}' ({setting}).")


def _fields(layout: Layout) -> dict[str, Field]:
    essential = set.intersection(*(set(_ESSENTIAL[role]) for role in layout.roles))
    if "events" in layout.roles:
        essential = set(_ESSENTIAL["events"])
    fields = {
        name: Field(KINDS[name], "value" if name in essential else "nothing", column)
        for name, column in layout.columns.items()
        if name != "code" or "dictionary" in layout.roles
    }
    if "events" in layout.roles:
        for line, code in enumerate(layout.codes):
            fields[f"code_{line}"] = Field("code", column=code.column)
            if code.doctor:
                fields[f"doctor_{line}"] = Field("id", column=code.doctor)
    return fields


def _events(stager: Stager, view: str, table: InputTable, layout: Layout) -> str:
    """A query with one row for each code of each row of `view`."""
    codes = [f"code_{line}" for line in range(len(layout.codes))]
    uncoded = f"SELECT count(*) FROM {view} WHERE coalesce({', '.join(codes)}) IS NULL"
    if count := scalar(stager.db, uncoded):
        stager.note(table.label, "no code", count)
    stager.db.execute(f"SET VARIABLE {view}_systems = ?", [[c.system for c in layout.codes]])
    doctors = [f"doctor_{line}" if c.doctor else "NULL" for line, c in enumerate(layout.codes)]
    cells = {
        "line_code": codes,
        "line_doctor": [f"{doctor}::VARCHAR" for doctor in doctors],
        "line": [str(line) for line in range(len(codes))],
    }
    shape = "{} AS {}" if len(codes) == 1 else "unnest([{}]) AS {}"
    spread = (shape.format(", ".join(values), name) for name, values in cells.items())
    # A row's one description and specialty are about its first code and its main doctor only.
    query = f"""
        SELECT patient_id, date, encounter_id, known_at, line_code AS code,
               coalesce((getvariable('{view}_systems')::VARCHAR[])[line + 1], code_system)
                   AS code_system,
               CASE WHEN line = 0 THEN description END AS description,
               coalesce(line_doctor, doctor_id) AS doctor_id,
               CASE WHEN coalesce(line_doctor = doctor_id, line_doctor IS NULL) THEN specialty END
                   AS specialty
        FROM (SELECT *, {", ".join(spread)} FROM {view}) WHERE line_code IS NOT NULL"""
    if len(codes) == 1:
        return query
    stager.db.execute(f"CREATE TABLE {view}_lines AS {query}")  # mostly blank cells: spread once
    return f"FROM {view}_lines"
