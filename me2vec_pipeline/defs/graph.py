"""The graph. Each step is declared here once, after the steps that it depends on."""

from dataclasses import replace
from functools import partial

from me2vec_pipeline.config import Settings
from me2vec_pipeline.defs.step import Step
from me2vec_pipeline.evaluation.baselines.registry import EXPERIMENTS, METHODS, REFERENCE, SWEEP
from me2vec_pipeline.reporting import presentation
from me2vec_pipeline.storage.results import LATEST

RESULT = "result"
_READING = ("reading",)
_TASKS = ("readmission", "icu", "study", "studies", "labels", "risk.max_samples")
_SERVICES = ("dimensions", "seed", "min_people", "services")
_DOCTORS = (*_SERVICES, "doctors")
_MODEL = (*_DOCTORS, "patients")
STAGES = ("cohort", "service_embeddings", "doctor_embeddings", "patient_embeddings")

_MAIN = [
    Step(
        "records",
        "sources.steps:read_records",
        "A row for each event, in the contract that every source is normalised to.",
        settings=(
            "source",
            "columns",
            "codes",
            "tables",
            "synthetic",
            "min_people",
            "cohort.medications",
            *_READING,
        ),
        kind="duckdb",
        external="defs.inputs:input_tables",
        per_file=True,
        then="defs.publishing:add_periods",
        data_checks=("contract", "input_quality"),
    ),
    Step(
        "cohort",
        "cohorts.steps:select_cohort",
        "A row for each event, of the patients and codes known by the snapshot's date.",
        upstream=("records",),
        settings=("source", "cohort", "min_people"),
        kind="duckdb",
        external="defs.inputs:snapshot_date",
        per_shard="cohorts.steps:sort_shard",
    ),
    Step(
        "samples",
        "cohorts.steps:label_samples",
        "A row for each prediction: a task, a patient, a window, a prediction time and a label.",
        upstream=("records", "cohort"),
        settings=("source", "cohort", *_TASKS, *_READING),
        kind="duckdb",
        external="defs.inputs:label_table",
        data_checks=("contract",),
    ),
    Step(
        "service_embeddings",
        "training.steps:embed_services",
        "A vector for each service, from the graph of services that occur together.",
        upstream=("cohort",),
        settings=("source", *_SERVICES),
        by_content=True,
    ),
    Step(
        "doctor_embeddings",
        "training.steps:embed_doctors",
        "A vector for each doctor, by attention over their services trained on specialty (Eq. 1-3).",
        upstream=("cohort", "service_embeddings"),
        settings=_DOCTORS,
        by_content=True,
    ),
    Step(
        "patient_embeddings",
        "training.steps:fit_patient_stage",
        "A vector for each patient, trained to predict their hybrid service-doctor nodes (Eq. 4-8).",
        upstream=("cohort", "service_embeddings", "doctor_embeddings"),
        settings=_MODEL,
        by_content=True,
        per_shard="training.steps:embed_patients",
    ),
]


def _as_of_anchor(step: Step) -> Step:
    return replace(
        step,
        name=f"anchor_{step.name}",
        description=f"`{step.name}` as of the anchor date, whose axes this snapshot takes. The anchor "
        "itself, and `latest` unless `anchor` is set, keep their own.",
        upstream=tuple(f"anchor_{up}" if up in STAGES else up for up in step.upstream),
        settings=(*step.settings, "anchor", "period"),
        external=step.external and "defs.anchor:anchor_date",
        per_shard=step.per_shard if step.name == "cohort" else None,  # no vectors are needed
        wanted=lambda settings, partition: partition != LATEST or bool(settings.anchor),
        repeats=step.name,
    )


_ANCHOR = tuple(f"anchor_{name}" for name in STAGES)
_ALIGNMENT = [
    *(_as_of_anchor(step) for step in _MAIN if step.name in STAGES),
    Step(
        "aligned_embeddings",
        "training.steps:align_to_anchor",
        "A rotation for each level, onto the anchor snapshot, so that vectors compare across dates.",
        upstream=(*STAGES, *_ANCHOR),
        does_without=_ANCHOR,
        settings=_MODEL,
        by_content=True,
    ),
    Step(
        "drift",
        "evaluation.drift:drift",
        "The services that moved since the anchor snapshot.",
        upstream=("aligned_embeddings",),
        checks_on="aligned_embeddings",
    ),
    Step(
        "model",
        "training.steps:save_model",
        "The saved model, which embeds new patients and doctors. It holds no patient-level data.",
        upstream=(*STAGES, "aligned_embeddings"),
        settings=("cohort", *_MODEL),
        by_content=True,
    ),
]

_check = partial(Step, group="evaluation", settings=(*_MODEL, "evaluation"))
_CHECKS = [
    _check(
        "service_vectors",
        "evaluation.steps:service_vectors",
        "Whether the service vectors find held-out services better than popularity does.",
        upstream=STAGES[:2],
        settings=(*_SERVICES, "evaluation"),
        by_content=True,
        checks_on="service_embeddings",
    ),
    _check(
        "specialty",
        "evaluation.steps:specialty",
        "Whether a held-out doctor's vector tells their specialty, beside their code counts.",
        upstream=STAGES[:3],
        settings=(*_DOCTORS, "evaluation"),
        by_content=True,
        checks_on="doctor_embeddings",
    ),
    _check(
        "held_out",
        "evaluation.steps:held_out",
        "Whether the vectors find a patient's held-out services and doctors.",
        upstream=STAGES,
        by_content=True,
        checks_on="patient_embeddings",
        checks={
            "patient_vectors": "Whether similar patients tell a patient's held-out services better "
            "than popularity does.",
            "link_prediction": "Whether the vectors find hidden patient-doctor edges, beside each "
            "doctor's popularity.",
        },
    ),
    _check(
        "outcomes",
        "evaluation.steps:outcomes",
        "Whether the patient vectors predict outcomes.",
        upstream=(*STAGES, "samples"),
        checks_on="patient_embeddings",
        checks={
            "node_classification": "How well the vectors predict each outcome, beside the count rival.",
            "readmission": "How well the vectors predict readmission, beside the count rival.",
        },
    ),
]

_risk = partial(Step, group="risk", settings=("seed", "risk", *_READING))
_RISK = [
    _risk(
        "sample_model",
        "training.steps:fit_sample_model",
        "A model that saw nothing of anyone after their first prediction time. It embeds samples.",
        upstream=("cohort", "samples"),
        settings=("source", "cohort", "labels.censor", *_MODEL),
        by_content=True,
    ),
    _risk(
        "risk_models",
        "prediction.steps:risk_models",
        "A calibrated risk model for each task. They hold no patient-level data.",
        upstream=("records", "cohort", "samples", "sample_model"),
    ),
    _check(
        "backtest",
        "evaluation.backtest:backtest",
        "What a model fitted at an earlier date found in the period after it, beside the count rival.",
        upstream=("cohort", "samples", "sample_model"),
        settings=("seed", "risk.min_cases", "risk.max_samples", "evaluation"),
        checks_on="risk_models",
    ),
    _risk(
        "risk_list",
        "prediction.steps:risk_list",
        "A row for each task and person who is eligible on the snapshot's date, with a risk and "
        "reasons. `me2vec score` writes it, since Dagster shows no patients. Its backtest is a check "
        "of `risk_models`.",
        upstream=("records", "cohort", "risk_models"),
        per_shard="prediction.steps:risk_list_shard",
        then="defs.signposts:of_the_list",
    ),
    Step(
        "risk_drift",
        "evaluation.risk_drift:risk_drift",
        "Whether the listed people's codes and risks resemble those that the model learned from.",
        upstream=("risk_models", "risk_list"),
        group="evaluation",
        checks_on="risk_list",
    ),
]


_HOLDS_ITS_OWN = "ME2Vec is better than chance, and no rival is clearly better."


def _compared(method: str, settings: Settings, partition: str) -> bool:
    if method == SWEEP:
        return bool(settings.compare.sweep)
    return method == REFERENCE or method in (settings.compare.methods or METHODS)


def _comparison() -> list[Step]:
    step = partial(Step, group="comparison")
    titles = {name: entry.title for name, entry in METHODS.items()}
    scored = ("source", "preset", *_MODEL, "evaluation", "compare.effort")
    steps = [
        step(
            f"method_{method}",
            "evaluation.comparison:score_method",
            f"The scores of {title} in its experiments.",
            upstream=("cohort", "samples"),
            settings=(*scored, *["compare.sweep"] * (method == SWEEP)),
            arguments={"method": method},
            by_content=True,
            wanted=partial(_compared, method),
        )
        for method, title in (titles | {SWEEP: "each setting of compare.sweep"}).items()
    ]
    for experiment in EXPERIMENTS:
        entered = [name for name, entry in METHODS.items() if experiment in entry.experiments]
        table = step(
            f"experiment_{experiment}",
            "evaluation.comparison:tabulate_experiment",
            "A row for each method, with its paired difference from ME2Vec.",
            upstream=tuple(f"method_{name}" for name in (*entered, SWEEP)),
            arguments={"experiment": experiment},
            shown=presentation.experiment,
        )
        verdict = step(
            f"verdict_{experiment}",
            "evaluation.comparison:holds_its_own",
            _HOLDS_ITS_OWN,
            upstream=(table.name,),
            arguments={"experiment": experiment},
            checks_on=table.name,
            checks={"holds_its_own": _HOLDS_ITS_OWN},
        )
        steps += [table, verdict]
    report = step(
        "report",
        "reporting.steps:draw_comparison",
        "The figures, the HTML page, and an MLflow run with a child for each method.",
        upstream=("cohort", *(f"experiment_{experiment}" for experiment in EXPERIMENTS)),
        settings=("preset", *_MODEL, "compare"),
        kind="mlflow",
        then="defs.publishing:publish_comparison",
    )
    return [*steps, report]


STEPS = {step.name: step for step in (*_MAIN, *_ALIGNMENT, *_CHECKS, *_RISK, *_comparison())}

JOB_GROUPS = {
    "main": ("embedding", "evaluation", "risk"),
    "unchecked": ("embedding",),
    "risk": ("risk",),
    "records": (),
    "compare": ("comparison",),
}


def steps_of(*groups: str) -> list[Step]:
    return [step for step in STEPS.values() if step.group in groups]


def with_ancestors(*names: str) -> set[str]:
    return {found for name in names for found in (name, *with_ancestors(*STEPS[name].upstream))}
