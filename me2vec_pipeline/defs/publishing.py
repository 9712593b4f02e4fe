"""Making a snapshot's outputs the result that readers get."""

from typing import Any

from filelock import FileLock

from me2vec_pipeline.defs.graph import JOB_GROUPS, STEPS, steps_of, with_ancestors
from me2vec_pipeline.defs.snapshot import Inputs, Snapshot
from me2vec_pipeline.defs.staleness import visible_data
from me2vec_pipeline.defs.step import Step
from me2vec_pipeline.storage.home import write_json
from me2vec_pipeline.storage.results import Kind, Result, manifest_path, publish, read_result
from me2vec_pipeline.storage.store import Output, Summary

Manifest = dict[str, Any]
_OF_A_RESULT = JOB_GROUPS["main"]


def result_kind(snapshot: Snapshot) -> Kind:
    return "negative_controls" if snapshot.settings.is_negative_control else "results"


def published(snapshot: Snapshot) -> Result | None:
    path = manifest_path(snapshot.home, result_kind(snapshot), snapshot.dataset, snapshot.partition)
    return read_result(snapshot.home, path)


def publish_result(
    snapshot: Snapshot, assets: Inputs, skipped: dict[str, str], asked: bool
) -> Result:
    """The checks and risk models that the store holds for these very assets are part of it."""
    with _lock(snapshot):
        outputs = dict(assets)
        for step in steps_of(*_OF_A_RESULT):
            if step.name not in outputs and set(step.upstream) <= outputs.keys():
                inputs = {name: outputs[name] for name in step.upstream}
                if found := snapshot.store.open(snapshot.key(step, inputs)):
                    outputs[step.name] = found
        manifest = _manifest(snapshot, outputs)
        for name, reason in skipped.items():
            _skip(snapshot, manifest, name, reason)
        return publish(snapshot.home, result_kind(snapshot), manifest | {"asked": asked})


def amend_result(
    snapshot: Snapshot, step: Step, inputs: Inputs, made: Output | str
) -> Result | None:
    """Add a step that ran after its result was published, or the reason why it made nothing."""
    with _lock(snapshot):
        if not (result := published(snapshot)) or "recipes" not in (manifest := result.manifest):
            return None
        same_settings = Snapshot(snapshot.home, snapshot.dataset, manifest["settings"])
        if step.chosen(same_settings.settings) != step.chosen(snapshot.settings) or any(
            manifest["steps"].get(name) != output.key for name, output in inputs.items()
        ):
            return None
        if isinstance(made, Output):
            manifest["steps"][step.name] = made.key
            manifest["checks"] = _checks(manifest["steps"])
            manifest["recipes"][step.name] = snapshot.recipe(step)
        else:
            _skip(snapshot, manifest, step.name, made)
        return publish(snapshot.home, result_kind(snapshot), manifest)


def _skip(snapshot: Snapshot, manifest: Manifest, name: str, reason: str) -> None:
    for later in steps_of(*_OF_A_RESULT):
        if name in with_ancestors(later.name):
            manifest["skipped"][later.name] = reason
            manifest["recipes"][later.name] = snapshot.recipe(later)


def publish_comparison(snapshot: Snapshot, outputs: Inputs, report: Output, asked: bool) -> Result:
    manifest = _manifest(snapshot, outputs)
    manifest["steps"]["figures"] = report.key
    for output in outputs.values():  # so that pruning keeps the methods' scores
        used = output.summary["lineage"]["upstream"]
        manifest["steps"] |= {name: key for name, key in used.items() if name not in outputs}
    tables = {name: report.summary[name] for name in ("methods", "findings")}
    return publish(snapshot.home, "comparisons", manifest | tables | {"asked": asked})


def note_too_small(snapshot: Snapshot, records: Summary, reason: str) -> None:
    """So that it is not requested again until something changes. A result that was made from
    records which have since been withdrawn goes."""
    from me2vec_pipeline.defs.inputs import label_fingerprint

    note = _origin(snapshot, records, label_fingerprint(snapshot))
    note["recipes"] = {step.name: snapshot.recipe(step) for step in steps_of(*_OF_A_RESULT)}
    with _lock(snapshot):
        if (result := published(snapshot)) and result.manifest.get("data") != note["data"]:
            result.path.unlink()
        folder = snapshot.home.folder("too_small", snapshot.dataset)
        write_json(folder / f"{snapshot.partition}.json", note | {"reason": reason})


def _manifest(snapshot: Snapshot, outputs: Inputs) -> Manifest:
    labels = outputs["samples"].summary["lineage"]["external"]
    return _origin(snapshot, outputs["records"].summary, labels) | {
        "as_of": outputs["cohort"].summary["as_of"],
        "source": snapshot.settings.source,
        "settings": snapshot.settings.model_dump(mode="json"),
        "steps": {name: output.key for name, output in outputs.items()},
        "checks": _checks(outputs),
        "skipped": {},
        "recipes": {name: output.summary["lineage"]["recipe"] for name, output in outputs.items()},
    }


def _origin(snapshot: Snapshot, records: Summary, labels: object) -> Manifest:
    return {
        "dataset": snapshot.dataset,
        "partition": snapshot.partition,
        "values": snapshot.values,
        "input": records["lineage"]["external"],
        "labels": labels,
        "data": visible_data(snapshot, records),
    }


def _checks(steps: Any) -> list[str]:
    return [
        name
        for name, step in STEPS.items()
        if step.checks_on and step.group != "embedding" and name in steps
    ]


def _lock(snapshot: Snapshot) -> FileLock:
    return snapshot.store.lock(f"manifest-{snapshot.dataset}-{snapshot.partition}")
