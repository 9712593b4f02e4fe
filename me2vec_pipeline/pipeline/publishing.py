"""Making a snapshot's outputs the result that readers get, and knowing when it is stale."""

from datetime import date
from pathlib import Path
from typing import Any

from me2vec_pipeline.pipeline.checks import CHECKS, finished_checks
from me2vec_pipeline.pipeline.snapshot import DATA_CODE, MODEL_CODE, Snapshot
from me2vec_pipeline.storage.home import read_json, write_json
from me2vec_pipeline.storage.results import LATEST, Result, publish
from me2vec_pipeline.storage.store import code_version, digest


def publish_result(snapshot: Snapshot) -> Result:
    checks = finished_checks(snapshot)
    steps = {
        "records": snapshot.records,
        "cohort": snapshot.cohort,
        "samples": snapshot.samples,
        "service_embeddings": snapshot.services,
        "doctor_embeddings": snapshot.doctors,
        "patient_embeddings": snapshot.patients,
        "aligned_embeddings": snapshot.alignment,
        "model": snapshot.model,
    }
    return publish(
        snapshot.home,
        "results",
        snapshot.identity
        | {
            "state": state(snapshot),
            "steps": {name: output.key for name, output in (steps | checks).items()},
            "checks": list(checks),
        },
    )


def note_too_small(snapshot: Snapshot, reason: str) -> None:
    """So that a snapshot with too little data is not requested again until something changes."""
    write_json(_note(snapshot), {"state": state(snapshot), "reason": reason})


def too_small(snapshot: Snapshot) -> str | None:
    note = read_json(_note(snapshot))
    return note["reason"] if note and note["state"] == state(snapshot) else None


def _note(snapshot: Snapshot) -> Path:
    return snapshot.home.folder("too_small", snapshot.dataset) / f"{snapshot.partition}.json"


def state(snapshot: Snapshot) -> str:
    """A hash of the settings, the code and all records that the snapshot can see."""
    last = "9999" if snapshot.partition == LATEST else str(snapshot.as_of)
    months = [month for month in snapshot.records.summary["months"] if month[0] <= last]
    unused: dict[str, Any] = {
        "input": True,
        "first_snapshot": True,
        "compare": True,
        "reading": {"memory_limit_gb"},
    }
    code = code_version(*DATA_CODE, *MODEL_CODE, "pipeline", "evaluation")
    return digest(
        months, snapshot.settings.model_dump(exclude=unused), snapshot.label_checksums(), code
    )


def is_current(snapshot: Snapshot, with_checks: bool = True) -> bool:
    manifest = read_json(
        snapshot.home.root / "results" / snapshot.dataset / f"{snapshot.partition}.json"
    )
    if (
        manifest
        and manifest["state"] == state(snapshot)
        and (len(manifest["checks"]) == len(CHECKS) or not with_checks)
    ):
        return True
    return too_small(snapshot) is not None


def due_partitions(
    snapshot: Snapshot, first: date | None, last: date | None, with_checks: bool = True
) -> list[str]:
    """The complete periods of that range whose snapshot is missing or stale, earliest first."""
    ends = [end for end in snapshot.complete_periods if (first or end) <= end <= (last or end)]
    return [str(end) for end in ends if not is_current(snapshot.at(str(end)), with_checks)]


def stale_partitions(snapshot: Snapshot) -> list[str]:
    """The partitions that were made before and are out of date, earliest first."""
    made = (
        snapshot.home.root.glob(f"{kind}/{snapshot.dataset}/*.json")
        for kind in ("results", "too_small")
    )
    partitions = sorted({path.stem for paths in made for path in paths})
    return [key for key in partitions if not is_current(snapshot.at(key), with_checks=False)]
