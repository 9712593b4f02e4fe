"""Claims in the user's own layout: long or wide, in one table or several."""

from dataclasses import replace

from me2vec_pipeline.config import Settings
from me2vec_pipeline.sources.claims.adjustments import apply_adjustments, drop_resent_lines
from me2vec_pipeline.sources.claims.encounters import complete_from_encounters, find_in_stays
from me2vec_pipeline.sources.claims.enrolment import spans_query
from me2vec_pipeline.sources.claims.events import count_unusable, events_query
from me2vec_pipeline.sources.claims.layouts import IDS, TIMES, Layout
from me2vec_pipeline.sources.claims.meanings import (
    ask_whose_family_history,
    coded_fields,
    lists_the_dead,
    question_stays,
    with_meanings,
)
from me2vec_pipeline.sources.claims.selection import (
    TableGroup,
    group_tables,
    having,
    mappings,
    refuse_gaps,
)
from me2vec_pipeline.sources.claims.statuses import refuse_unused
from me2vec_pipeline.sources.claims.telling import adopt_telling_columns, candidates
from me2vec_pipeline.sources.reading.cleaning import Fields
from me2vec_pipeline.sources.reading.discovery import refuse_copies
from me2vec_pipeline.sources.reading.reader import Field, Kind, Reader, Readings
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.sql import run_script

_TYPED: dict[tuple[Kind, str], str] = {
    (
        "id",
        "VARCHAR",
    ): "patient_id person_id doctor_id encounter_id claim_id original_claim_id site "
    "code_version claim_status line_status adjustment_type frequency_code bill_type "
    "discharge_status encounter_type place_of_service sex billing_provider claim_line "
    "denial_reason died_in_hospital deceased in_error diagnosis_status diagnosis_type ruled_out "
    "suspected family_history enrolled month_of_year specialty admission_source",
    ("month", "TIMESTAMP"): "enrolment_month",
    ("text", "VARCHAR"): "description unit operator",
    ("code", "VARCHAR"): "code_system",
    ("date", "TIMESTAMP"): "date known_at admission_date enrolment_start",
    ("birth_date", "TIMESTAMP"): "birth_date",
    ("end_date", "TIMESTAMP"): "through_date death_date discharge_date enrolment_end",
    ("integer", "BIGINT"): "birth_year age_year enrolment_year",
    ("age", "DOUBLE"): "age",
    ("amount", "DOUBLE"): "claim_version paid_amount quantity",
    # Each of the columns `value` and `result` may hold a number, a word, or a number and its unit.
    ("measure", "DOUBLE"): "value result",
    ("result", "VARCHAR"): "value_word result_word",
    ("attached_unit", "VARCHAR"): "value_unit result_unit",
    ("label", "INTEGER"): "denied reversed voided",
}
_COLUMNS = {name: typed for typed, names in _TYPED.items() for name in names.split()}
# The roles that need nothing but their own rows, with the columns without which a row is useless.
_PLAIN_ROLES = {
    "demographics": {"patient_id"},
    "admissions": {"patient_id"},
    "enrolment": {"patient_id"},
    "providers": {"doctor_id"},
}


def select(found: list[InputTable], settings: Settings) -> list[InputTable]:
    tables = [table for table, _ in mappings(found, settings)]
    refuse_copies(tables)
    return tables


def readings(tables: list[InputTable], settings: Settings) -> Readings:
    return readings_of(group_tables(mappings(tables, settings)))


def readings_of(groups: list[TableGroup]) -> Readings:
    refuse_gaps(groups)
    found: Readings = {}
    for number, group in enumerate(group for group in groups if group.layout.roles):
        has_encounters = any(other is not group for other in having(groups, "encounters"))
        found[f"claims_{number}"] = group.tables, fields_of(group.layout, has_encounters)
    return found


def load(reader: Reader, tables: list[InputTable], settings: Settings) -> None:
    load_groups(reader, group_tables(mappings(tables, settings)))


def load_groups(reader: Reader, groups: list[TableGroup]) -> None:
    wanted = readings_of(groups)
    for group in groups:
        if not group.layout.roles:
            for table in group.tables:
                reader.note(table.label, "not read, as its columns do not say what it holds", 0)
    groups = [group for group in groups if group.layout.roles]
    run_script(reader.db, "sources/claims/rows")
    for group, (view, (_, fields)) in zip(groups, wanted.items(), strict=True):
        _read(reader, group, view, fields)
    coded = (entry for group in groups for entry in coded_fields(group.layout).values())
    refuse_unused(reader.settings.statuses, coded)
    reader.restore_zeros()
    complete_from_encounters(reader, groups)
    apply_adjustments(reader, groups)
    for group in having(groups, "events"):
        drop_resent_lines(reader, group, list(fields_of(group.layout)))
        ask_whose_family_history(reader, group)
    for group in having(groups, "admissions"):
        question_stays(reader, group)

    nothing = f"SELECT {_nulls(set())}, NULL::BIGINT AS input_row WHERE false"
    reader.db.execute(f"CREATE VIEW claims_nothing AS {nothing}")
    spans = [spans_query(reader, group) for group in having(groups, "enrolment")]
    no_spans = "SELECT patient_id, date AS start_time, date AS end_time FROM claims_nothing"
    reader.union("claims_enrolment", spans or [no_spans])
    for role in ("demographics", "admissions", "visits", "providers"):
        views = [f"FROM {group.view}" for group in having(groups, role)]
        reader.union(f"claims_{role}", views or ["FROM claim_rows('claims_nothing')"])
    dictionaries = [_dictionary_query(reader, group) for group in having(groups, "dictionary")]
    reader.union("source_codes", ["FROM no_codes", *dictionaries])
    events = having(groups, "events")
    for group in events:
        count_unusable(reader, group)
    find_in_stays(reader, groups)
    reader.union("claims_events", [events_query(reader, group) for group in events])
    run_script(reader.db, "sources/claims/contract")
    if any(group.layout.has("admission_source") for group in groups):
        reader.db.execute("CREATE VIEW stated_encounters AS FROM claims_encounters")
        run_script(reader.db, "sources/transfers")


def fields_of(layout: Layout, has_encounters: bool = False) -> dict[str, Field]:
    """`has_encounters`: whether another table can give rows their dates."""
    essential = _essential(layout, has_encounters)
    fields = {
        name: Field(_COLUMNS[name][0], "value" if name in essential else "nothing", column)
        for name, column in layout.columns.items()
        if name != "code"
    }
    for name in ("value_word", "result_word", "value_unit", "result_unit"):
        if column := layout.columns.get(name.partition("_")[0]):
            fields[name] = Field(_COLUMNS[name][0], column=column)
    if layout.has("enrolment_year", "enrolment_month"):
        fields["month_of_year"] = replace(fields.pop("enrolment_month"), kind="id")
    for number, column in enumerate(layout.months.values()):
        fields[f"enrolled_{number}"] = Field("id", column=column)
    for line, code in enumerate(layout.codes):
        fields[f"code_{line}"] = Field("code", column=code.column)
        for name, column in (
            ("doctor", code.doctor),
            ("version", code.version),
            ("certainty", code.status),
        ):
            if column:
                fields[f"{name}_{line}"] = Field("id", column=column)
    return fields | {
        field: Field("category", column=c) for field, (c, _) in candidates(layout).items()
    }


def _read(reader: Reader, group: TableGroup, view: str, cells: Fields) -> None:
    group.cells = f"{view}_cells"
    reader.read(group.cells, group.tables, cells)
    adopt_telling_columns(reader, group)
    fields, meant = set(fields_of(group.layout)), with_meanings(reader, group)
    reader.db.execute(
        f"""CREATE VIEW {view}_columns AS SELECT *, {_nulls(fields)} FROM ({meant});
            CREATE VIEW {view} AS FROM claim_rows('{view}_columns')"""
    )
    group.view = view
    if unread := ", ".join(group.layout.unread_codes()):
        reader.note(
            group.label, f"not mapped, so not read, though they look like codes: {unread}", 0
        )
    if lists_the_dead(reader, group):
        group.view += "_dead"
        reader.db.execute(
            f"CREATE VIEW {group.view} AS SELECT * REPLACE ('yes' AS deceased) FROM {view}"
        )


def _essential(layout: Layout, has_encounters: bool) -> set[str]:
    """The columns without whose value a row is of no use."""
    if "events" not in layout.roles:
        return set.intersection(*(_PLAIN_ROLES.get(role, set()) for role in layout.roles))
    times = TIMES & set(layout.columns)
    has_other_times = len(times) > 1 or (has_encounters and layout.has_any(IDS))
    return {"patient_id"} | (set() if has_other_times else times)


def _nulls(present: set[str]) -> str:
    lacking = (f"NULL::{typed[1]} AS {n}" for n, typed in _COLUMNS.items() if n not in present)
    return ", ".join(lacking)


def _dictionary_query(reader: Reader, group: TableGroup) -> str:
    code = group.layout.codes[0]
    reader.db.execute(f"SET VARIABLE {group.view}_system = ?::VARCHAR", [code.system])
    version = "version_0" if code.version else "code_version"
    return f"""SELECT coalesce(getvariable('{group.view}_system'), code_system) AS code_system,
                      code_0 AS code, {version} AS code_version, description
               FROM {group.view} WHERE code_0 IS NOT NULL"""
