"""The HTML report of a comparison, or of a plain run. Counts under 11 are masked."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from me2vec_pipeline.reporting.page import figure, heading, page, paragraph, table
from me2vec_pipeline.reporting.tables import MIN_SHOWN_COUNT, Row, check_rows, masked, with_interval
from me2vec_pipeline.storage.results import Result

Methods = Mapping[str, Mapping[str, Any]]
_EFFORTS = {
    "quick": "Effort: quick. Node classification has 5 repeats, the rivals train briefly, and the LSTM is "
    "small (64 units, the last 100 events, 5 epochs or more on small data, 3 repeats). "
    "compare.effort=paper gives the paper's.",
    "paper": "Effort: paper. Node classification has 10 repeats, and the LSTM has 256 units, the last 400 "
    "events, 20 epochs and 10 repeats.",
}
_READING = (
    "Each cell has a value, its 95% interval from resampling people, and below it the paired difference "
    "from ME2Vec (default); a star marks a difference whose interval excludes zero. Most rivals cannot "
    "embed unseen people, so Tables 3 and 5 follow the paper's protocol: one label-free fit on every "
    "sample's window, with folds for the classifier only. The stricter splits come after them."
)
_RANKING = {"AUROC": "auroc", "PR-AUC": "pr_auc"}


def report_page(result: Result) -> str:
    manifest = result.manifest
    parts = [paragraph("The data is synthetic: no figure here describes real patients.")] * (
        manifest["source"] == "synthetic"
    )
    if "methods" in manifest:
        parts += [
            paragraph(_EFFORTS[manifest["settings"]["compare"]["effort"]]),
            paragraph(_READING),
        ]
        parts += [
            heading("ME2Vec against its best rival"),
            table(check_rows(manifest["findings"], "best rival")),
        ]
        drawn = result.step("figures")
        images = [
            (drawn.folder / f"{name}.svg", caption)
            for name, caption in drawn.summary["captions"].items()
        ]
    else:
        parts += [
            paragraph("This page covers one run. `me2vec compare` adds the paper's experiments.")
        ]
        parts += [heading("Checks"), table(check_rows(result.checks))] * bool(result.checks)
        steps = (result.step(f"{level}_embeddings") for level in ("service", "doctor"))
        images = [
            (image, image.stem.capitalize())
            for step in steps
            for image in step.folder.glob("*.png")
        ]
    parts += _data(result)
    if "methods" in manifest:
        parts += _experiments(manifest["methods"])
    parts += [
        heading("Figures"),
        paragraph(
            f"Only services and doctors seen with {MIN_SHOWN_COUNT} people or more are drawn."
        ),
    ]
    return page(
        f"ME2Vec on {manifest['dataset']}, as of {manifest['as_of']}",
        [*parts, *(figure(*image) for image in images)],
    )


def _data(result: Result) -> list[str]:
    cohort, samples = result.step("cohort").summary, result.step("samples").summary
    parts = [
        heading("Tables 1 and 2: the data"),
        table([{name: masked(count) for name, count in cohort["counts"].items()}]),
    ]
    systems = [
        {
            "code system": s["code_system"],
            "services": masked(s["services"]),
            "events": masked(s["events"]),
        }
        for s in cohort["code_systems"]
    ]
    parts += [table(systems), heading("Cohort flow")]
    parts += [
        paragraph(
            "A flow with a masked count is rounded to tens, so that subtraction cannot recover it."
        )
    ]
    for task, steps in groupby(
        cohort["attrition"] + samples["attrition"], lambda step: step["task"]
    ):
        parts += [heading(task, 3), table(flow(list(steps)))]
    return parts


def flow(steps: list[dict[str, Any]]) -> list[Row]:
    """Positives are given at the end only: their steps would be small counts of their own."""
    last = steps[-1]
    outcome = (
        [last["positives"], last["remaining"] - last["positives"]] if "positives" in last else []
    )
    hides = any(
        0 < count < MIN_SHOWN_COUNT
        for count in [*outcome, *(s[n] for s in steps for n in ("dropped", "remaining"))]
    )

    def shown(count: int) -> str:
        return (
            f"about {round(count, -1):,}" if hides and count >= MIN_SHOWN_COUNT else masked(count)
        )

    rows = [
        {
            "step": s["reason"],
            "dropped": shown(s["dropped"]) if s["dropped"] else "",
            "remaining": shown(s["remaining"]),
        }
        for s in steps
    ]
    return [
        *rows,
        *({"step": "with the outcome", "remaining": shown(count)} for count in outcome[:1]),
    ]


def _experiments(methods: Methods) -> list[str]:
    def names(prefix: str) -> list[str]:
        """What follows `prefix` in the metrics' names, up to the next slash."""
        rests = (
            m.removeprefix(prefix)
            for method in methods.values()
            for m in method["metrics"]
            if m.startswith(prefix)
        )
        return list(dict.fromkeys(rest.split("/")[0] for rest in rests if "/" in rest))

    parts = [heading("Table 3: node classification"), *_lacking(methods, "node_classification")]
    for task in names("node_classification/"):
        for title, metric in {
            "micro-F1": "micro_f1",
            "macro-F1": "macro_f1",
            "AUROC": "auroc",
        }.items():
            prefix = f"node_classification/{task}/"
            columns = {
                f"{share.removeprefix('share_')}% for training": f"{prefix}{share}/{metric}"
                for share in names(prefix)
            }
            parts += [heading(f"{task}: {title}", 3), _scores(methods, columns)]

    links = {
        "concatenation AUROC (the paper's)": "concatenation_auroc",
        "interaction AUROC": "auroc",
        "recall at 10": "recall_at_10",
    }
    parts += [heading("Table 4: link prediction"), *_lacking(methods, "link_prediction")]
    parts += [
        paragraph(
            "Every method is refitted without the hidden edges. A linear model on concatenated vectors sees only "
            "popularity; the other two columns use each method's own match, with popularity added."
        )
    ]
    parts += [
        _scores(methods, {title: f"link_prediction/{metric}" for title, metric in links.items()})
    ]

    columns = _RANKING | {"Brier score": "brier", "calibration error": "calibration_error"}
    parts += [heading("Table 5: readmission"), *_lacking(methods, "readmission")]
    parts += [
        _scores(methods, {title: f"readmission/{metric}" for title, metric in columns.items()})
    ]
    if groups := names("readmission/"):
        parts += [heading("AUROC by sex and age, for the groups that are large enough", 3)]
        parts += [
            _scores(
                methods, {group.replace("_", " "): f"readmission/{group}/auroc" for group in groups}
            )
        ]

    parts += [
        heading("Tables 6 and 7: the LSTM, by its input layer's start"),
        *_lacking(methods, "sequence"),
    ]
    for task in names("sequence/"):
        parts += [
            heading(task, 3),
            _scores(methods, {title: f"sequence/{task}/{m}" for title, m in _RANKING.items()}),
        ]

    parts += [
        heading("Stricter splits: vectors fitted without the scored people"),
        *_lacking(methods, "unseen"),
    ]
    splits = {"people": "other people", "sites": "held-out sites", "period": "a later period"}
    for task in names("unseen/"):
        parts += [
            heading(f"{task}: AUROC", 3),
            _scores(
                methods, {title: f"unseen/{task}/{split}/auroc" for split, title in splits.items()}
            ),
        ]
    return parts


def _lacking(methods: Methods, experiment: str) -> list[str]:
    """Why methods are missing from an experiment's table."""
    missing: dict[str, list[str]] = {}
    for method in methods.values():
        if (outcome := method["experiments"].get(experiment)) and outcome["status"] != "done":
            missing.setdefault(f"{outcome['status']}: {outcome['reason']}", []).append(
                method["title"]
            )
    return [
        paragraph(f"{why.capitalize()} ({'; '.join(titles)}).") for why, titles in missing.items()
    ]


def _scores(methods: Methods, columns: Mapping[str, str]) -> str:
    def score(name: str, found: Mapping[str, float], metric: str) -> str:
        difference = f"{metric}_difference"
        if name == "me2vec" or difference not in found:
            return with_interval(found, metric)
        star = " *" if found[f"{difference}_low"] > 0 or found[f"{difference}_high"] < 0 else ""
        return f"{with_interval(found, metric)}\n{with_interval(found, difference, '+')}{star}"

    rows = [
        {"method": method["title"]} | cells
        for name, method in methods.items()
        if (
            cells := {
                title: score(name, method["metrics"], m)
                for title, m in columns.items()
                if m in method["metrics"]
            }
        )
    ]
    return table(rows) if rows else ""
