"""Which snapshots are missing or out of date.

Dagster's own staleness sees that `records` changed, and marks every partition. Only the records
themselves can tell that a late claim of March leaves February's snapshot as it is.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from me2vec_pipeline.defs.graph import STEPS
from me2vec_pipeline.defs.snapshot import Snapshot
from me2vec_pipeline.defs.step import Step
from me2vec_pipeline.storage.home import read_json
from me2vec_pipeline.storage.migrations import upgrade_manifest
from me2vec_pipeline.storage.results import LATEST
from me2vec_pipeline.storage.store import Summary, digest

Outcome = dict[str, Any]  # a result's manifest, or the note on a snapshot with too little data


def visible_data(snapshot: Snapshot, records: Summary) -> str:
    """A hash of all the records that the snapshot can see."""
    last = "9999" if snapshot.partition == LATEST else str(snapshot.as_of(records))
    return digest([month for month in records["months"] if month[0] <= last])


def last_outcomes(snapshot: Snapshot) -> dict[str, Outcome]:
    """How each partition of the dataset was last made, earliest first."""
    found = {
        path.stem: upgrade_manifest(outcome)
        for kind in ("too_small", "results")
        for path in snapshot.home.root.glob(f"{kind}/{snapshot.dataset}/*.json")
        if (outcome := read_json(path))
    }
    return dict(sorted(found.items()))


def as_last_made(snapshot: Snapshot, outcome: Outcome | None) -> Snapshot:
    """The snapshot with the settings that it was made with, which may not be the dataset's."""
    return replace(snapshot, values=(outcome or {}).get("values", snapshot.values))


def way_of_reading(snapshot: Snapshot) -> str:
    """The same for snapshots that share their records."""
    settings = snapshot.settings
    return digest(snapshot.recipe(STEPS["records"]), settings.input, settings.labels.file)


def look_at_input(snapshot: Snapshot, compute: bool = False) -> tuple[object, Summary | None]:
    """The input's fingerprint and the summary of its records, which is None until they are made.
    Without `compute`, no row is read, and the fingerprint is None where that would be needed."""
    with snapshot.reading(STEPS["records"], {}, compute=compute) as external:
        key = snapshot.key(STEPS["records"], {}, external.fingerprint)
    return external.fingerprint, snapshot.store.summary(key)


def data_changed(snapshot: Snapshot, outcome: Outcome, records: Summary) -> bool:
    now = visible_data(snapshot, records), snapshot.label_fingerprint
    return (outcome.get("data"), outcome.get("labels")) != now


def is_current(
    snapshot: Snapshot, outcome: Outcome | None, records: Summary, steps: Iterable[Step]
) -> bool:
    """Whether these steps were made, whole, from this data with these settings and this code."""
    return (
        outcome is not None
        and not data_changed(snapshot, outcome, records)
        and all(outcome["recipes"].get(step.name) == snapshot.recipe(step) for step in steps)
        and all(map(snapshot.store.open, outcome.get("steps", {}).values()))
    )
