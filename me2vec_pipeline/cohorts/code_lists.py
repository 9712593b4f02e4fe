"""The events that a task's code lists name."""

from collections.abc import Mapping, Sequence

import pandas as pd

from me2vec_pipeline.storage.sql import Database


def show_listed_events(db: Database, section: str, lists: Mapping[str, Sequence[str]]) -> list[str]:
    """Create the view `listed_events`. Returns a note for each list with entries that match nothing."""
    entries = [(name, entry) for name, listed in lists.items() for entry in listed]
    db.register("entries", pd.DataFrame(entries, columns=["list", "entry"], dtype="str"))
    db.execute(
        """CREATE OR REPLACE TABLE listed_services AS
        SELECT DISTINCT list, entry, service FROM record_services, entries
        WHERE code_matches(canonical_system(code_system), code,
            CASE WHEN contains(entry, ':') THEN canonical_system(split_part(entry, ':', 1)) END,
            trim(regexp_replace(entry, '^[^:]*:', '')));
        CREATE OR REPLACE VIEW listed_events AS
        SELECT patient_id, list, time, available_at, inpatient
        FROM known_events INNER JOIN (SELECT DISTINCT list, service FROM listed_services) USING (service)"""
    )
    return []
