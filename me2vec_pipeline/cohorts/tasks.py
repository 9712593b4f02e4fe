"""The prediction tasks. A new one is an entry in `tasks_of` and its SQL in `sql/labels`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from me2vec_pipeline.cohorts import label_table, stays, study
from me2vec_pipeline.cohorts.findings import Findings
from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage.sql import Database


@dataclass(frozen=True)
class Task:
    name: str
    outcome: str
    """What a label of 1 means, with its horizon, in words that follow 'the risk of'."""
    add_candidates: Callable[[Database, Settings, Findings], None]
    """Inserts into `candidates` everyone who might be a sample, each with any reason not to be."""
    show_at_risk: Callable[[Database, Settings], None]
    """Creates the view `at_risk` of those whose outcome is still open on the snapshot's date."""
    horizon_days: int | None = None
    """None where the outcome ends with a stay, or a label table does not say."""
    lookback_days: int | None = None
    """None where a window holds all earlier records."""


def tasks_of(db: Database, settings: Settings) -> list[Task]:
    """The tasks that these records and settings define. A label table replaces its namesake."""
    kinds_of_stay = {
        row[0] for row in db.sql("SELECT DISTINCT setting FROM known_encounters").fetchall()
    }
    tasks = []
    if "inpatient" in kinds_of_stay:
        days = settings.readmission.days
        tasks.append(
            Task(
                "readmission",
                f"readmission within {days} days of discharge",
                stays.add_discharges,
                stays.show_recent_discharges,
                days,
                settings.readmission.lookback_days,
            )
        )
    elif kinds_of_stay:
        tasks += [
            Task(name, outcome, partial(stays.add_icu_stays, name), partial(stays.show_icu, name))
            for name, outcome in stays.ICU_OUTCOMES.items()
        ]
    if (design := settings.study).case_codes:
        tasks.append(
            Task(
                design.name,
                f"a first case code within {design.horizon_days} days",
                study.add_candidates,
                study.show_at_risk,
                design.horizon_days,
                design.lookback_days,
            )
        )
    if (labels := settings.labels).file:
        within = f" within {labels.horizon_days} days" if labels.horizon_days else ""
        tasks.append(
            Task(
                labels.task,
                f"the label table's outcome{within}",
                label_table.add_candidates,
                label_table.show_at_risk,
                labels.horizon_days,
                labels.lookback_days,
            )
        )
    return list({task.name: task for task in tasks}.values())


def task_named(db: Database, settings: Settings, name: str) -> Task:
    tasks = {task.name: task for task in tasks_of(db, settings)}
    if name not in tasks:
        theirs = f"They have: {', '.join(tasks)}." if tasks else "They have none."
        raise UserError(f"These records and settings have no task '{name}'. {theirs}")
    return tasks[name]
