"""The cohort as of a date, from the `record_*` tables."""

from datetime import date, datetime, time
from itertools import compress
from typing import Any

from me2vec_pipeline.cohorts.stored import journeys_from_tables
from me2vec_pipeline.config import Settings
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.sources.span import known_span
from me2vec_pipeline.storage.sql import Database, rows, run_script

Attrition = list[dict[str, Any]]
SMALL_TABLES = ("patients", "services", "doctors", "specialties", "care_team")


def open_snapshot(db: Database, as_of: date | None) -> date:
    """Create the `known_*` views. Without a date they hold everything; returns the date used."""
    as_of = as_of or known_span(db).last
    run_script(db, "cohorts/snapshot", as_of=datetime.combine(as_of, time.max))
    return as_of


def build_cohort(db: Database, settings: Settings) -> Attrition:
    """Create the `cohort_*` tables, and return who was dropped at each step."""
    run_script(db, "cohorts/cohort", **settings.cohort.model_dump(exclude={"sample_events"}))
    return rows(db, "FROM cohort_attrition")


def event_columns(db: Database) -> str:
    """The columns of `cohort_events` in the order of sorting, without those that say nothing."""
    needed = {
        "available_at": "FROM kept_nodes WHERE available_later > 0",
        "value": "FROM kept_nodes WHERE with_value > 0",
        "specialty": "FROM cohort_specialties",
        "withdrawn_at": "FROM kept_nodes WHERE withdrawn > 0",
    }
    found = db.sql(f"SELECT {', '.join(f'EXISTS ({q})' for q in needed.values())}").fetchall()[0]
    return ", ".join(["patient", "time", "service", "doctor", *compress(needed, found)])


def journeys_in(db: Database, source: str) -> Journeys:
    """The whole cohort of `build_cohort` in memory."""
    tables = {name: db.sql(f"FROM cohort_{name}").to_arrow_table() for name in SMALL_TABLES}
    events = db.sql(f"SELECT {event_columns(db)} FROM unsorted_events ORDER BY ALL")
    services = tables["services"].to_pandas().drop(columns="service")
    return journeys_from_tables(tables | {"events": events.to_arrow_table()}, services, source)
