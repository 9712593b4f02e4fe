"""Normalising any source into the `record_*` tables of the contract."""

from collections import defaultdict
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.schema import RECORDS, SOURCE_TABLES
from me2vec_pipeline.small_cells import MIN_SHOWN_COUNT
from me2vec_pipeline.source_types import SOURCES
from me2vec_pipeline.sources.coding import name_spellings
from me2vec_pipeline.sources.conflicts import find_conflict
from me2vec_pipeline.sources.reading.changes import MAX_ROWS, refuse_too_many_rows
from me2vec_pipeline.sources.reading.discovery import find_tables, unread
from me2vec_pipeline.sources.reading.quality import doubt, is_doubt, sentence
from me2vec_pipeline.sources.reading.reader import Reader
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.sources.results import Units, read_results
from me2vec_pipeline.storage.sql import Database, create_empty, run_script, scalar
from me2vec_pipeline.terminology.naming import CURRENT, Naming

MAX_SERVICES = 500_000
_PASSED_THROUGH = ("care_team", "encounters", "enrolment")
_OF_A_PATIENT = ("person_id", "birth_date", "birth_year", "death_date", "sex")
_FEW_ROWS = 100_000
_NEARLY_ALL = 0.95
_USED = ("read", "kept", "empty")
_MOST_TABLES_NAMED = 50


def source_module(source: str) -> ModuleType:
    return import_module(f"me2vec_pipeline.sources.{SOURCES[source].module}")


def input_tables(settings: Settings, location: str) -> list[InputTable]:
    """The tables at `location` that the source reads."""
    found = find_tables(location, settings.reading.queries, settings.reading.schemas)
    if labels := settings.labels.file:  # a file, or a folder of shards, that may lie in the input
        found = [table for table in found if not (table.path and table.path.is_relative_to(labels))]
    return source_module(settings.source).select(found, settings)


def keeps_time(settings: Settings) -> bool:
    """Claims are read to the day, unless a user's prediction times must be told from them."""
    has_labels = settings.labels.file is not None
    return SOURCES[settings.source].has_clock_times or settings.reading.keep_time or has_labels


def load_records(
    db: Database,
    tables: list[InputTable],
    settings: Settings,
    naming: Naming = CURRENT,
    real_doctors: Sequence[str] = (),
    units: Units | None = None,
) -> list[dict[str, Any]]:
    """Create the `record_*` tables, and return the account of every input row.

    `real_doctors` are ids that may look like placeholders and are known to be none. `units` are
    those in which a model learned its values.
    """
    refuse_too_many_rows(tables)
    create_empty(db, SOURCE_TABLES | {f"source_{name}": RECORDS[name] for name in _PASSED_THROUGH})
    # A source's UNION with one of these gives it the columns that it has nothing for.
    create_empty(db, {name.replace("source", "no"): table for name, table in SOURCE_TABLES.items()})
    reader = Reader(db, settings.reading, keeps_time(settings))
    for label, reason in unread(tables, besides=settings.labels.file):
        reader.note(label, f"not read, as {reason}", 0)
    source_module(settings.source).load(reader, tables, settings)
    if sum(entry["rows"] for entry in reader.quality if entry["finding"] == "read") < _FEW_ROWS:
        # Planning the sources' views again for each scan would take longer than the scans.
        db.execute("CREATE TABLE few_events AS FROM source_events")
        db.execute("CREATE OR REPLACE VIEW source_events AS FROM few_events")
    run_script(db, "sources/patients")
    name_spellings(db, naming, SOURCES[settings.source].has_dates)
    _refuse_size(db)
    people = naming.people_to_describe(settings.min_people)
    run_script(db, "sources/services", people_to_describe=people)
    read_results(reader, naming, units or {})
    _count_diagnoses(db, once=naming is CURRENT)  # older models were fitted with every repeat
    run_script(db, "sources/people", real_doctors=list(real_doctors))
    run_script(db, "sources/records", has_dates=SOURCES[settings.source].has_dates)
    _account_for_rules(reader)
    return reader.quality


def _count_diagnoses(db: Database, once: bool) -> None:
    """Create `counted_events`. Each stage scans all events, so it runs only if it has work."""
    db.execute(
        """CREATE VIEW counted_events AS FROM coded_events;
           CREATE TABLE repeated_keys (header_key UBIGINT, repeats BIGINT)"""
    )
    if once and scalar(db, "SELECT EXISTS (FROM source_events WHERE claim IS NOT NULL)"):
        run_script(db, "sources/repeats")
    if scalar(db, "SELECT EXISTS (FROM repeated_keys)"):
        run_script(db, "sources/count_once")


def _refuse_size(db: Database) -> None:
    events, services = db.sql(
        "SELECT sum(events), count(DISTINCT service_id) FROM spellings WHERE exclusion IS NULL"
    ).fetchall()[0]
    if not services:
        raise UserError("The input holds no usable event.")
    if events > MAX_ROWS or services > MAX_SERVICES:
        raise UserError(
            f"The input has {events:,} events and {services:,} distinct codes; the limits are "
            f"{MAX_ROWS:,} and {MAX_SERVICES:,}. Check that the code column holds codes."
        )


def _account_for_rules(reader: Reader) -> None:
    for table, finding, count in run_script(reader.db, "sources/account").fetchall():
        reader.note(table, finding, count)
    unborn, born, undated, dead, everyone = reader.db.sql("FROM doubted_lives").fetchall()[0]
    if unborn:
        finding = "patients have a birth that their records rule out"
        advice = "It is taken for a placeholder, so their age is not known."
        reader.quality.append(doubt("patients", finding, unborn, born, advice))
    if undated:
        finding = "people who died have no date of death"
        advice = "Unless a stay reports the death, it was put on the day of their last event."
        # An ETL may have given everyone a row in its table of deaths.
        stops = dead > _NEARLY_ALL * everyone and undated > max(dead / 2, MIN_SHOWN_COUNT)
        reader.quality.append(doubt("patients", finding, undated, dead, advice, stops))
    if not scalar(reader.db, "SELECT bool_or(is_contradicted) FROM source_patients"):
        return
    if conflict := find_conflict(reader, "contradicted_patients", "patient_id", _OF_A_PATIENT):
        finding = f"a second {conflict.column} for one patient, unlike {conflict.earlier_place}"
        reader.note("patients", finding, conflict.rows, conflict.place)


def left_out(quality: list[dict[str, Any]]) -> list[str]:
    """A sentence for each kind of row that was not used. Tables with one finding share theirs."""
    sentences, whole_tables = [], defaultdict(list)
    for entry in quality:
        if entry["finding"] in _USED:
            continue
        if is_doubt(entry):
            sentences.append(sentence(entry))
            continue
        if not entry["rows"]:
            whole_tables[entry["finding"]].append(entry["table"])
            continue
        count = f"{entry['rows']:,} row{'s' * (entry['rows'] != 1)}"
        place = f" (first at {entry['place']})" if entry["place"] else ""
        sentences.append(f"Left out of {entry['table']}: {count}, {entry['finding']}{place}.")
    for finding, tables in whole_tables.items():
        more = len(tables) - _MOST_TABLES_NAMED
        names = ", ".join(tables[:_MOST_TABLES_NAMED]) + f" and {more:,} more" * (more > 0)
        sentences.append(f"{names}: {finding}.")
    return sentences
