"""The comparison job: an asset a method, an asset and a check an experiment, and the report."""

from dataclasses import asdict

import dagster as dg

from me2vec_pipeline.defs.assets import Materialize, define_asset
from me2vec_pipeline.defs.checks import Judge, define_check, reported
from me2vec_pipeline.defs.metadata import present
from me2vec_pipeline.defs.resource import Dataset, Session
from me2vec_pipeline.evaluation.baselines.registry import EXPERIMENTS, METHODS
from me2vec_pipeline.pipeline.comparison import Comparison
from me2vec_pipeline.pipeline.snapshot import Snapshot
from me2vec_pipeline.reporting.report import report_page
from me2vec_pipeline.reporting.tables import as_markdown, with_interval
from me2vec_pipeline.storage.store import digest
from me2vec_pipeline.tracking import Record

_GROUP = "_comparison"
_SWEEP = "sweep"


def comparison_assets(dataset: Dataset) -> list[dg.AssetsDefinition]:
    titles = {name: entry.title for name, entry in METHODS.items()} | {
        _SWEEP: "each setting of compare.sweep"
    }
    methods = [
        define_asset(
            dataset,
            f"method_{name}",
            ["samples"],
            f"The scores of {title} in its experiments.",
            _method(name),
            _GROUP,
        )
        for name, title in titles.items()
    ]
    experiments = [
        define_asset(
            dataset,
            f"experiment_{experiment}",
            [
                f"method_{name}"
                for name in titles
                if name == _SWEEP or experiment in METHODS[name].experiments
            ],
            "One row a method, with its paired difference from ME2Vec.",
            _experiment(experiment),
            _GROUP,
        )
        for experiment in EXPERIMENTS
    ]
    report = define_asset(
        dataset,
        "report",
        [f"experiment_{experiment}" for experiment in EXPERIMENTS],
        "The figures, the HTML page, and an MLflow run with a child for each method.",
        _report,
        _GROUP,
    )
    return [*methods, *experiments, report]


def comparison_checks(dataset: Dataset) -> list[dg.AssetChecksDefinition]:
    def judge(experiment: str) -> Judge:
        return lambda session, snapshot: reported(
            experiment, session.comparison.check(experiment), session, "best rival"
        )

    description = "ME2Vec is better than chance, and no rival is clearly better."
    return [
        define_check(dataset, f"experiment_{name}", "holds_its_own", description, judge(name))
        for name in EXPERIMENTS
    ]


def _method(name: str) -> Materialize:
    def materialize(session: Session, snapshot: Snapshot) -> dg.MaterializeResult:
        comparison = session.comparison
        chosen = [
            n
            for n, contender in comparison.contenders.items()
            if (_SWEEP if contender.swept else n) == name
        ]
        outputs = [output for n in chosen for output in comparison.run(n).values()]
        return dg.MaterializeResult(
            metadata={
                "experiments": len(outputs),
                "reused": all(output.reused for output in outputs),
            },
            data_version=dg.DataVersion(digest([output.key for output in outputs])),
        )

    return materialize


def _experiment(experiment: str) -> Materialize:
    def materialize(session: Session, snapshot: Snapshot) -> dg.MaterializeResult:
        rows = [
            {"method": method["title"]} | cells
            for method in session.comparison.table_of(experiment).values()
            if (
                cells := {
                    m.split("/", 1)[1]: with_interval(method["metrics"], m)
                    for m in method["metrics"]
                    if m.endswith("auroc")
                }
            )
        ]
        return dg.MaterializeResult(
            metadata={"scores": dg.MetadataValue.md(as_markdown(rows))},
            data_version=dg.DataVersion(digest(rows)),
        )

    return materialize


def _report(session: Session, snapshot: Snapshot) -> dg.MaterializeResult:
    comparison: Comparison = session.comparison
    result, parent = comparison.publish(), session.record
    parent.name, parent.metrics = f"compare {parent.name}", {}
    parent.texts["report.html"] = report_page(result)
    for name, method in comparison.table.items():
        child = Record(
            digest(parent.identity, name), parent.experiment, name, tags={"method": method["title"]}
        )
        child.params = {"method": name} | (
            method["settings"]
            if name.startswith("me2vec")
            else {"dimensions": method["settings"]["dimensions"]}
        )
        # Intervals would treble the columns of the compare view. The report has them.
        child.metrics = {
            m: v
            for m, v in method["metrics"].items()
            if not m.endswith(("_low", "_high", "_difference"))
        }
        child.metrics["seconds"] = method["seconds"]
        parent.children.append(asdict(child))
    return dg.MaterializeResult(
        metadata=present("report", comparison.figures, parent),
        data_version=dg.DataVersion(digest(result.manifest["steps"])),
    )
