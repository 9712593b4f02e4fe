"""The events that a task's code lists name."""

from collections.abc import Mapping, Sequence

from me2vec_pipeline.sources.coding import resolve_code_list
from me2vec_pipeline.storage.sql import Database, run_script


def store_listed_events(
    db: Database, section: str, lists: Mapping[str, Sequence[str]]
) -> list[str]:
    """Create `listed_events`. Returns a note for each list with entries that match nothing."""
    services, recorded, notes = [], [], []
    for name, entries in lists.items():
        found = resolve_code_list(db, entries)
        services += [{"list": name, "service": service} for service in found.services]
        recorded += [{"list": name, "source_service_id": id_} for id_ in found.source_service_ids]
        if found.unmatched:
            notes.append(
                f"No code in the records matches these entries of {section}.{name}: "
                f"{', '.join(found.unmatched)}."
            )
    run_script(db, "labels/listed_events", listed_services=services, listed_source_codes=recorded)
    return notes
