"""The asset checks. A broken contract stops the run; weak vectors only warn."""

from collections.abc import Callable
from typing import Any

import dagster as dg

from me2vec_pipeline.defs.resource import Dataset, Session
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.evaluation.verdicts import Finding, summarize
from me2vec_pipeline.pipeline import checks
from me2vec_pipeline.pipeline.snapshot import Snapshot, broken_rules
from me2vec_pipeline.reporting.tables import as_markdown, check_rows, verdict

Judge = Callable[[Session, Snapshot], dg.AssetCheckResult]

EVALUATIONS = {
    "specialty": ("doctor_embeddings", "Accuracy on held-out doctors, beside TF-IDF."),
    "node_classification": ("patient_embeddings", "AUROC and F1 of each outcome, beside TF-IDF."),
    "link_prediction": (
        "patient_embeddings",
        "AUROC of hidden patient-doctor edges, beside popularity.",
    ),
    "readmission": ("patient_embeddings", "AUROC and PR-AUC of readmission, beside TF-IDF."),
}


def define_check(
    dataset: Dataset, asset: str, name: str, description: str, judge: Judge
) -> dg.AssetChecksDefinition:
    # Blocking makes later assets wait for a check. Only the severity ERROR makes them stop.
    @dg.asset_check(
        asset=dataset.key(asset),
        name=name,
        description=description,
        blocking=True,
        partitions_def=None if asset == "records" else dataset.partitions,
        required_resource_keys={dataset.resource_key},
    )
    def check(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        session: Session = getattr(context.resources, dataset.resource_key)
        with session.working() as snapshot:
            try:
                return judge(session, snapshot)
            except NotEnoughData as reason:
                return reported(
                    name, summarize(name, [Finding(name, "too little data", str(reason))]), session
                )

    return check


def reported(
    name: str, summary: dict[str, Any], session: Session, rival: str = "baseline"
) -> dg.AssetCheckResult:
    session.record.metrics |= summary["metrics"]
    session.record.tags[f"check.{name}"] = summary["status"]
    table = dg.MetadataValue.md(as_markdown(check_rows({name: summary}, rival)))
    return dg.AssetCheckResult(
        passed=summary["status"] in ("passed", "not applicable"),
        severity=dg.AssetCheckSeverity.WARN,
        description="; ".join(
            f"{finding['task']}: {verdict(finding)}" for finding in summary["findings"]
        ),
        metadata={"status": summary["status"], "summary": table, **summary["metrics"]},
    )


def main_checks(dataset: Dataset) -> list[dg.AssetChecksDefinition]:
    def contract(asset: str) -> Judge:
        def judge(session: Session, snapshot: Snapshot) -> dg.AssetCheckResult:
            output = getattr(snapshot, asset)
            rules = [
                {"rule": rule, "rows that break it": rows}
                for rule, rows in output.summary["contract"].items()
            ]
            if broken := broken_rules(output):
                session.record.status = "FAILED"
            return dg.AssetCheckResult(
                passed=not broken,
                description=f"The data breaks its contract. {broken}" if broken else None,
                metadata={"rules": dg.MetadataValue.md(as_markdown(rules))},
            )

        return judge

    def evaluation(name: str) -> Judge:
        return lambda session, snapshot: reported(
            name, checks.run_check(snapshot, name).summary, session
        )

    return [
        *(
            define_check(
                dataset,
                asset,
                "contract",
                "Types, required values, keys and references.",
                contract(asset),
            )
            for asset in ("records", "samples")
        ),
        *(
            define_check(dataset, asset, name, text, evaluation(name))
            for name, (asset, text) in EVALUATIONS.items()
        ),
        define_check(
            dataset,
            "aligned_embeddings",
            "drift",
            "The services that moved since the anchor snapshot.",
            lambda session, snapshot: reported("drift", checks.drift(snapshot), session),
        ),
    ]
