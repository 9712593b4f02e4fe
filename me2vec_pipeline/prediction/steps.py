"""The steps from samples to the ranked list. Each fills a folder and returns aggregates."""

from contextlib import AbstractContextManager
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from me2vec_pipeline.cohorts import at_risk, follow_up
from me2vec_pipeline.cohorts.shards import snapshot_database
from me2vec_pipeline.cohorts.stored import StoredCohort
from me2vec_pipeline.cohorts.tasks import Task, tasks_of
from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.numerics.threads import side_by_side
from me2vec_pipeline.prediction import sampling, saved
from me2vec_pipeline.prediction.listing import list_shard
from me2vec_pipeline.prediction.predictor import Scorer, TaskModel, require_cases
from me2vec_pipeline.prediction.ranking import write_part
from me2vec_pipeline.storage import sql
from me2vec_pipeline.storage.saved_model import load_model, write_arrays
from me2vec_pipeline.storage.store import Output, Summary
from me2vec_pipeline.training.outputs import open_cohort

_RULES: dict[str, Any] = {
    "study": True,
    "readmission": True,
    "labels": {"task", "lookback_days", "horizon_days", "exclusion_codes"},
    "risk": {"reasons"},
}


def open_snapshot(
    scratch: Path, settings: Settings, records: Output, cohort: Output, as_of: date | None = None
) -> AbstractContextManager[sql.Database]:
    as_of = as_of or date.fromisoformat(cohort.summary["as_of"])
    return snapshot_database(scratch, settings, records.folder, cohort.folder, as_of)


def risk_models(
    folder: Path,
    settings: Settings,
    records: Output,
    cohort: Output,
    samples: Output,
    sample_model: Output,
) -> Summary:
    """Fit a model for each task that has enough cases, and say why the others have none."""
    stored = open_cohort(cohort)
    embedding = load_model(sample_model.folder / "model")
    taught: list[tuple[Task, pd.DataFrame]] = []
    notes, delays = [], {}
    with open_snapshot(folder, settings, records, cohort) as db:
        tasks = tasks_of(db, settings)
        most = sampling.samples_each(settings, len(tasks))
        for task in tasks:
            try:
                if sampling.is_study(task.name, settings):
                    table = sampling.study_samples(db, settings, sampling.first_day(stored), most)
                else:
                    table = sampling.stored_samples(samples.folder, task.name)
                require_cases(table, settings.risk.min_cases)
                delays[task.name] = _known_after_days(db, settings, task, table)
                taught.append((task, sampling.for_training(stored, table, most, settings.seed)))
            except NotEnoughData as reason:
                notes.append(f"The task '{task.name}' has no risk model, because {reason}.")
    if not taught:
        raise NotEnoughData(" ".join(notes) or "No outcome is defined, so there is no risk model.")

    def fit(job: tuple[Task, pd.DataFrame]) -> TaskModel:
        task, table = job
        windows = sampling.windows_of(stored, table)
        facts = (task.outcome, task.horizon_days, task.lookback_days, delays[task.name])
        return TaskModel.fit(embedding, windows, table, settings.seed, *facts)

    fitted = dict(zip((task.name for task, _ in taught), side_by_side(fit, taught), strict=True))
    rules = settings.model_dump(mode="json", include=_RULES)
    saved.save_risk_models(saved.RiskModels(embedding, fitted, rules), folder / saved.FOLDER)
    return {
        "counts": {"risk_models": len(fitted)},
        "tasks": list(fitted),
        "models": [
            {
                "task": task.name,
                "risk_of": task.outcome,
                "samples": len(table),
                "cases": int(table.label.sum()),
                "rate": fitted[task.name].facts.rate,
            }
            for task, table in taught
        ],
        "notes": notes,
    }


def _known_after_days(
    db: sql.Database, settings: Settings, task: Task, table: pd.DataFrame
) -> list[float]:
    """Only hospital readmission lists people whose follow-up has begun."""
    is_labelled = settings.labels.file and settings.labels.task == task.name
    if task.name != "readmission" or not task.horizon_days or is_labelled:
        return []
    db.register("readmitted", table.loc[table.label == 1, ["patient_id", "prediction_time"]])
    fifths = sql.run_script(db, "prediction/readmission_delays").fetchall()[0][0]
    last = task.horizon_days + follow_up.run_out_days(db, settings, of_admissions=True)
    return [0, *fifths, max(last, fifths[-1]) + 1]


def risk_list(
    folder: Path, settings: Settings, records: Output, cohort: Output, risk_models: Output
) -> Summary:
    """Find who is eligible on the snapshot's date. `risk_list_shard` then scores them."""
    with open_snapshot(folder, settings, records, cohort) as db:
        for task in risk_models.summary["tasks"]:
            eligible = at_risk.eligible(db, settings, task)
            eligible.to_parquet(folder / f"eligible-{task}.parquet", row_group_size=50_000)
    models = risk_models.summary["models"]
    return {
        "counts": {},
        "as_of": cohort.summary["as_of"],
        "tasks": [model["task"] for model in models],
        "outcomes": [{name: model[name] for name in ("task", "risk_of")} for model in models],
    }


def risk_list_shard(
    folder: Path,
    settings: Settings,
    shard: int,
    prepared: Output,
    cohort: Output,
    risk_models: Output,
    **_: Output,
) -> Summary:
    stored = open_cohort(cohort)
    journeys, counts = stored.shard(shard), {}
    as_of = date.fromisoformat(cohort.summary["as_of"])
    first, last = journeys.patients.patient.iloc[[0, -1]]
    ours = [("patient", ">=", first), ("patient", "<=", last)]
    for task, scorer in _scorers(risk_models.folder, stored).items():
        eligible = pd.read_parquet(prepared.folder / f"eligible-{task}.parquet", filters=ours)
        rows, sums = list_shard(scorer, journeys, eligible, as_of, settings.risk.reasons)
        write_part(folder, task, f"{shard:05}", rows)
        write_arrays(folder / f"sums-{task}-{shard:05}.safetensors", sums)
        counts[f"listed_for_{task}"] = len(rows)
    return {"counts": counts}


@lru_cache(maxsize=1)  # outputs never change, and a process works on one shard after another
def _scorers(folder: Path, cohort: StoredCohort) -> dict[str, Scorer]:
    models = saved.load_risk_models(folder)
    placed = models.embedding.services.place(cohort.services)
    return {
        task: Scorer(model, models.embedding, cohort.services, placed)
        for task, model in models.tasks.items()
    }
