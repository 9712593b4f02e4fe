"""The tasks that some records and settings define. A new kind is a `Task` and its SQL."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from me2vec_pipeline.cohorts.label_table import LabelTask, read_label_table
from me2vec_pipeline.cohorts.stays import ICU_OUTCOMES, IcuTask, Readmission
from me2vec_pipeline.cohorts.study import Study
from me2vec_pipeline.cohorts.task import Sampling, Task
from me2vec_pipeline.config import Settings
from me2vec_pipeline.config.cohorts import Population
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage.sql import Database

TASK: TypeAdapter[Task] = TypeAdapter(
    Annotated[Study | Readmission | IcuTask | LabelTask, Field(discriminator="kind")]
)
TASKS_FILE = "tasks.json"  # beside the samples


def tasks_of(db: Database, run: Sampling) -> list[Task]:
    """A label table's task replaces a built-in one of the same name."""
    settings, tasks = run.settings, list[Task]()
    kinds = {kind for (kind,) in db.sql("SELECT DISTINCT setting FROM known_encounters").fetchall()}
    is_icu = bool(kinds & {"icu", "stepdown"})
    if "inpatient" in kinds:
        tasks.append(
            Readmission(
                name="readmission",
                section="readmission",
                rules=settings.readmission,
                follows_person=True,
            )
        )
    elif is_icu:
        for name in ICU_OUTCOMES:
            section = name if name == "readmission" else "icu"
            rules = getattr(settings, section).model_dump(include={*Population.model_fields})
            tasks.append(IcuTask(name=name, section=section, rules=Population(**rules)))
    labelled = read_label_table(db, run) if settings.labels.file else []
    shared = {
        "enrolment_gap_days": settings.study.enrolment_gap_days,
        "sample_events": settings.cohort.sample_events,
    }
    named = {task.name: task.model_copy(update=shared) for task in (*tasks, *labelled)}
    for study in settings.all_studies:
        if study.name in named:
            raise UserError(f"A study and the label table both have a task named {study.name}.")
        named[study.name] = Study(
            name=study.name,
            section="study" if study is settings.study else f"studies.{study.name}",
            rules=study,
            enrolment_gap_days=study.enrolment_gap_days,
            sample_events=settings.cohort.sample_events,
            follows_person=not is_icu,
        )
    return list(named.values())


def unused_sections(settings: Settings, tasks: Iterable[Task]) -> list[str]:
    """A config may serve several kinds of records, so these are named and not refused."""
    used = {task.section.partition(".")[0].replace("studies", "study") for task in tasks}
    return [
        f"The settings under {name} have no effect here, since no task of that kind is asked."
        for name in ("study", "labels", "readmission", "icu")
        if name not in used and getattr(settings, name).is_stated
    ]


def write_tasks(folder: Path, tasks: list[Task]) -> None:
    (folder / TASKS_FILE).write_text(json.dumps([task.model_dump(mode="json") for task in tasks]))


def read_tasks(folder: Path) -> list[Task]:
    return list(map(TASK.validate_python, json.loads((folder / TASKS_FILE).read_bytes())))
