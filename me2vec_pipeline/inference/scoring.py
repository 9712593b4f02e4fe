"""`me2vec score --model`: the ranked list for a new extract, from saved models, in bounded memory."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pandas as pd

from me2vec_pipeline.cohorts import at_risk
from me2vec_pipeline.cohorts.shards import write_cohort
from me2vec_pipeline.cohorts.stored import StoredCohort
from me2vec_pipeline.cohorts.tasks import tasks_of
from me2vec_pipeline.config import Settings, Values, merge
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.inference import new_data
from me2vec_pipeline.prediction import sampling
from me2vec_pipeline.prediction.attributes import further_columns
from me2vec_pipeline.prediction.listing import list_shard, score_windows, with_lookback
from me2vec_pipeline.prediction.predictor import Scorer, TaskModel
from me2vec_pipeline.prediction.ranking import write_part
from me2vec_pipeline.prediction.saved import RiskModels
from me2vec_pipeline.progress import progress
from me2vec_pipeline.sources import records
from me2vec_pipeline.sources.reading.discovery import find_tables
from me2vec_pipeline.storage import sql

_SHORTEST_SHARE = 0.5  # of the history that the model is used to
_REACH_THAT_MATTERS = 14  # days; a model of single stays or visits needs no history


@dataclass
class Listing:
    as_of: date
    tasks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def score_files(
    models: RiskModels, values: Values, as_of: date | None, samples: str | None, scratch: Path
) -> Listing:
    """Write the list's parts to `scratch`. `values` name the records, and may change the saved
    rules of who is eligible."""
    # A label table's task needs no labels to be scored, only a sign that it exists.
    rules = merge(models.rules, {"labels": {"file": "of the saved model"}})
    settings = new_data.settings_for(models.embedding, merge(rules, values))
    listing, asked = _read(models, settings, as_of, samples, scratch)
    cohort = StoredCohort(scratch / "cohort", settings.source)
    for task, table in asked.items():
        _refuse_short_history(models.tasks[task], sampling.first_day(cohort), table)
        listing.notes += [f"{task}: {note}" for note in models.tasks[task].missing_inputs(table)]
    embedding = models.embedding
    coverage, placed = new_data.Coverage(embedding), embedding.services.place(cohort.services)
    scorers = {
        task: Scorer(models.tasks[task], embedding, cohort.services, placed, table.columns)
        for task, table in asked.items()
    }
    for number in progress(range(cohort.shard_count), "Scoring"):
        shard = cohort.shard(number)
        coverage.add(shard, placed)
        coverage.refuse_another_coding(shard)
        shard = new_data.under_rules(embedding, shard, placed)
        for task, scorer in scorers.items():
            rows = asked[task][asked[task].patient.between(*shard.patients.patient.iloc[[0, -1]])]
            if samples is None:
                rows = list_shard(scorer, shard, rows, listing.as_of, settings.risk.reasons)[0]
            elif len(rows := with_lookback(rows, scorer.facts.lookback_days)):
                windows = shard.sample_windows(rows)[1]
                rows = rows.join(score_windows(scorer, windows, rows, settings.risk.reasons).rows)
            write_part(scratch, task, number, rows)
    for task, table in asked.items():
        write_part(scratch, task, "unknown", table[table.patient < 0])
    listing.tasks = list(asked)
    return listing


def _read(
    models: RiskModels, settings: Settings, as_of: date | None, samples: str | None, scratch: Path
) -> tuple[Listing, dict[str, pd.DataFrame]]:
    """Store the extract's cohort in `scratch`. Returns the windows to score for each task."""
    assert settings.input
    tables = records.input_tables(settings, settings.input)
    tables = [t for t in tables if not samples or t.path != Path(samples).resolve()]
    (scratch / "cohort").mkdir()
    with sql.connect(settings.reading.memory_limit_gb, scratch) as db:
        quality = new_data.load_cohort(db, tables, settings, models.embedding, as_of)
        if not sql.scalar(db, "SELECT count(*) FROM cohort_patients"):
            raise UserError("The records hold no event that is known by the date of the list.")
        write_cohort(db, scratch / "cohort")
        listing = Listing(sql.scalar(db, "SELECT as_of()::DATE"))
        if samples:
            learned = (m.predictors[0].features.attributes.names for m in models.tasks.values())
            further = further_columns(set().union(*learned))
            windows, more = new_data.load_windows(db, find_tables(samples), settings, further)
            if not (windows.patient >= 0).any():
                raise UserError(f"No patient id of {samples} occurs in the records.")
            asked, quality = dict.fromkeys(models.tasks, windows), quality + more
        else:
            possible = {task.name for task in tasks_of(db, settings)}
            asked = {t: at_risk.eligible(db, settings, t) for t in models.tasks if t in possible}
    listing.notes = records.left_out(quality) + [
        f"Nobody is listed for the task '{task}', because the records hold no stays of its kind."
        for task in models.tasks
        if task not in asked
    ]
    if not asked:
        raise UserError(listing.notes[-1])
    return listing, asked


def _refuse_short_history(model: TaskModel, first: date, windows: pd.DataFrame) -> None:
    reach = model.facts.reach_days
    if len(windows) and reach >= _REACH_THAT_MATTERS:
        days = max((windows.prediction_time.max().date() - first).days, 0)
        if days < _SHORTEST_SHARE * reach:
            raise UserError(
                f"The extract holds about {days} days of records before the prediction, but the "
                f"model has a look-back of {model.facts.lookback_days or model.facts.history_days} "
                "days. Everyone would seem healthier than they are. Give it an extract that "
                "covers the look-back."
            )
