"""Normalising any source into the `record_*` tables of the contract."""

from importlib import import_module
from types import ModuleType
from typing import Any

from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.schema import RECORDS, SOURCE_TABLES
from me2vec_pipeline.source_types import SOURCES
from me2vec_pipeline.sources.coding import name_spellings, settle_services
from me2vec_pipeline.sources.reading.discovery import find_tables
from me2vec_pipeline.sources.reading.staging import Stager
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.sql import Database, create_empty, rows, run_script, scalar
from me2vec_pipeline.terminology.naming import CURRENT, Naming

MAX_EVENTS = 500_000_000
MAX_SERVICES = 500_000
_PASSED_THROUGH = ("care_team", "encounters", "enrolment")


def source_module(source: str) -> ModuleType:
    return import_module(f"me2vec_pipeline.sources.{SOURCES[source].module}")


def input_tables(settings: Settings, location: str) -> list[InputTable]:
    """The tables at `location` that the source reads."""
    found = [t for t in find_tables(location) if str(t.path) != settings.labels.file]
    return source_module(settings.source).select(found, settings)


def keeps_time(settings: Settings) -> bool:
    """Claims are read to the day, unless a user's prediction times must be told from them."""
    has_labels = settings.labels.file is not None
    return SOURCES[settings.source].has_clock_times or settings.reading.keep_time or has_labels


def load_records(
    db: Database, tables: list[InputTable], settings: Settings, naming: Naming = CURRENT
) -> list[dict[str, Any]]:
    """Create the `record_*` tables, and return the account of every input row."""
    if (size := sum(table.estimated_rows() for table in tables)) > MAX_EVENTS:
        raise UserError(
            f"The input has about {size:,} rows, and the limit is {MAX_EVENTS:,}. Run on a sample "
            "of the patients, and give the rest to `me2vec embed` in parts."
        )
    create_empty(db, SOURCE_TABLES | {f"source_{name}": RECORDS[name] for name in _PASSED_THROUGH})
    create_empty(
        db, {f"no_{name}": SOURCE_TABLES[f"source_{name}"] for name in ("events", "codes")}
    )
    stager = Stager(db, settings.reading, keeps_time(settings))
    source_module(settings.source).load(stager, tables, settings)

    name_spellings(db, naming)
    counts = "SELECT exclusion, sum(events)::BIGINT AS events FROM spellings GROUP BY 1 ORDER BY 1"
    for count in rows(db, counts):
        stager.note("events", count["exclusion"] or "kept", count["events"])
    events = scalar(db, "SELECT sum(events) FROM spellings WHERE exclusion IS NULL")
    services = scalar(
        db, "SELECT count(DISTINCT service_id) FROM spellings WHERE exclusion IS NULL"
    )
    if not events:
        raise UserError(f"{settings.input or 'The input'} holds no usable event.")
    if events > MAX_EVENTS or services > MAX_SERVICES:
        raise UserError(
            f"The input has {events:,} events and {services:,} distinct codes; the limits are "
            f"{MAX_EVENTS:,} and {MAX_SERVICES:,}. Check that the code column holds codes."
        )
    settle_services(db, settings.min_people, naming)
    run_script(db, "sources/records", has_dates=SOURCES[settings.source].has_dates)
    return stager.quality


def left_out(quality: list[dict[str, Any]]) -> list[str]:
    """A sentence for each kind of row that was not used."""
    return [
        f"Left out of {entry['table']}: "
        + (f"{entry['rows']:,} rows, " if entry["rows"] else "")
        + entry["finding"]
        + (f" (first at {entry['place']})." if entry["place"] else ".")
        for entry in quality
        if entry["finding"] not in ("read", "kept", "empty")
    ]
