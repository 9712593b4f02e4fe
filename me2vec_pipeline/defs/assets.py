"""The main job's assets. Each is a line or two around a step of `pipeline.snapshot`."""

from collections.abc import Callable
from typing import Any

import dagster as dg

from me2vec_pipeline.defs.instance import POOL
from me2vec_pipeline.defs.metadata import present
from me2vec_pipeline.defs.resource import Dataset, Session
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.pipeline import publishing
from me2vec_pipeline.pipeline.snapshot import DATA_CODE, MODEL_CODE, Snapshot
from me2vec_pipeline.reporting.tables import as_markdown, check_rows
from me2vec_pipeline.storage.results import LATEST
from me2vec_pipeline.storage.store import Output, code_version, digest

Materialize = Callable[[Session, Snapshot], dg.MaterializeResult]

# name: (its step, what it depends on, what one row is)
STEPS: dict[str, tuple[str, list[str], str]] = {
    "cohort": (
        "cohort",
        ["records"],
        "One row an event, of the patients and codes known by the snapshot's date.",
    ),
    "samples": (
        "samples",
        ["cohort"],
        "One row a prediction: a task, a patient, a window, a prediction time and a label.",
    ),
    "service_embeddings": (
        "services",
        ["cohort", "samples"],
        "One vector a service, from the graph of services that occur together.",
    ),
    "doctor_embeddings": (
        "doctors",
        ["service_embeddings"],
        "One vector a doctor, by attention over their services trained on specialty (Eq. 1-3).",
    ),
    "patient_embeddings": (
        "patients",
        ["service_embeddings", "doctor_embeddings"],
        "One vector a patient, from hybrid service-doctor nodes by second-order proximity (Eq. 4-8).",
    ),
    "aligned_embeddings": (
        "alignment",
        ["patient_embeddings"],
        "One rotation a level, onto the anchor snapshot, so that vectors compare across dates.",
    ),
    "model": (
        "model",
        ["aligned_embeddings"],
        "The saved model, which embeds new patients and doctors. It holds no patient-level data.",
    ),
}
MAIN_ASSETS = ("records", *STEPS, "result")


def define_asset(
    dataset: Dataset,
    name: str,
    deps: list[str],
    description: str,
    materialize: Materialize,
    group: str = "",
) -> dg.AssetsDefinition:
    reads_data = name in ("records", "cohort", "samples")

    @dg.asset(
        key=dataset.key(name),
        deps=[dataset.key(dep) for dep in deps],
        description=description,
        group_name=dataset.name + group,
        partitions_def=None if name == "records" else dataset.partitions,
        required_resource_keys={dataset.resource_key},
        code_version=code_version(*(DATA_CODE if reads_data else MODEL_CODE)),
        kinds={"duckdb" if reads_data else "mlflow" if name == "result" else "python"},
        pool=POOL,
    )
    def asset(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        session: Session = getattr(context.resources, dataset.resource_key)
        with session.working() as snapshot:
            try:
                result = materialize(session, snapshot)
            except NotEnoughData as reason:
                if snapshot.partition == LATEST:
                    raise
                # An early snapshot says so, and does not fail the backfill that it is part of.
                publishing.note_too_small(snapshot, str(reason))
                session.record.tags["too_little_data"] = str(reason)
                result = dg.MaterializeResult(metadata={"too_little_data": str(reason)})
        return with_mlflow_link(result, session) if name in ("result", "report") else result

    return asset


def with_mlflow_link(result: dg.MaterializeResult, session: Session) -> dg.MaterializeResult:
    sent = session.send()
    link = dg.MetadataValue.url(sent["url"]) if sent else "waiting in the home's outbox"
    metadata: dict[str, Any] = {**(result.metadata or {}), "mlflow_run": link}
    return dg.MaterializeResult(metadata=metadata, data_version=result.data_version)


def materialized(name: str, output: Output, session: Session) -> dg.MaterializeResult:
    version = digest(output.summary.get("content", output.key))
    return dg.MaterializeResult(
        metadata=present(name, output, session.record), data_version=dg.DataVersion(version)
    )


def main_assets(dataset: Dataset) -> list[dg.AssetsDefinition]:
    def records(session: Session, snapshot: Snapshot) -> dg.MaterializeResult:
        dataset.add_partitions(session.instance, [*map(str, snapshot.complete_periods), LATEST])
        return materialized("records", snapshot.records, session)

    def step(name: str, attribute: str) -> Materialize:
        def materialize(session: Session, snapshot: Snapshot) -> dg.MaterializeResult:
            session.record.tags |= {
                "as_of": str(snapshot.as_of),
                "data_fingerprint": digest(snapshot.data_content),
            }
            return materialized(name, getattr(snapshot, attribute), session)

        return materialize

    return [
        define_asset(
            dataset,
            "records",
            [],
            "One row an event, in the contract that every source is normalised to.",
            records,
        ),
        *(
            define_asset(dataset, name, deps, text, step(name, attribute))
            for name, (attribute, deps, text) in STEPS.items()
        ),
        define_asset(
            dataset,
            "result",
            ["model"],
            "The manifest that makes these outputs the ones that readers get, and the MLflow run.",
            _publish,
        ),
    ]


def _publish(session: Session, snapshot: Snapshot) -> dg.MaterializeResult:
    result = publishing.publish_result(snapshot)
    statuses = [check["status"] for check in result.checks.values()]
    session.record.metrics |= result.metrics
    session.record.model = str(snapshot.model.folder / "model")
    session.record.register = "passed" in statuses and "warning" not in statuses
    return dg.MaterializeResult(
        metadata={
            "as_of": str(snapshot.as_of),
            "checks": dg.MetadataValue.md(as_markdown(check_rows(result.checks))),
        },
        data_version=dg.DataVersion(digest(result.manifest["steps"])),
    )
