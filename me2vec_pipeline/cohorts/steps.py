"""The steps from the records to samples. Each fills a folder and returns aggregates."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from me2vec_pipeline.cohorts.cohort import SMALL_TABLES, build_cohort, open_snapshot
from me2vec_pipeline.cohorts.samples import build_samples
from me2vec_pipeline.cohorts.shards import deal_cohort, show_events, write_shard
from me2vec_pipeline.cohorts.tasks import write_tasks
from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.storage import contract, sql
from me2vec_pipeline.storage.store import Output, Summary

_COHORT_COUNTS = """
    SELECT sum(events)::BIGINT AS events, count(*) AS patients,
           (SELECT count(*) FROM service_numbers) AS services,
           (SELECT count(*) FROM cohort_doctors) AS doctors, max(person) + 1 AS people
    FROM cohort_patients"""


def select_cohort(folder: Path, settings: Settings, as_of: date, records: Output) -> Summary:
    with sql.connect(settings.reading.memory_limit_gb, folder, record=records.folder) as db:
        open_snapshot(db, as_of)
        attrition = build_cohort(db, settings)
        if not attrition:
            raise NotEnoughData(f"The cohort is empty as of {as_of}. No patient is known by then.")
        if not attrition[-1]["remaining"]:
            raise NotEnoughData(
                f"The cohort is empty as of {as_of}. Every patient was left out, for these reasons: "
                f"{'; '.join(step['reason'] for step in attrition[1:])}."
            )
        shards = deal_cohort(db, folder)
        sql.run_script(db, "cohorts/summary", min_people=settings.min_people)
        return {
            "counts": sql.rows(db, _COHORT_COUNTS)[0],
            "as_of": as_of,
            "source": settings.source,
            "shards": shards,
            "attrition": attrition,
            "service_attrition": sql.rows(db, "FROM service_attrition"),
            "code_systems": sql.rows(db, "FROM code_systems"),
            # Of the rows themselves, so that a model outlives changes to later records.
            "content": sql.content_digest(db, (f"cohort_{t}" for t in ("events", *SMALL_TABLES))),
        }


def sort_shard(
    folder: Path, settings: Settings, shard: int, prepared: Output, **_: Output
) -> Summary:
    with sql.connect(settings.reading.memory_limit_gb, folder) as db:
        write_shard(db, prepared.folder, shard, folder)
    return {}


def label_samples(
    folder: Path, settings: Settings, is_dated: bool, records: Output, cohort: Output
) -> Summary:
    with open_database(folder, settings, records, cohort) as db:
        tasks, summary = build_samples(db, settings, is_dated)
        sql.write_tables(db, folder, ["samples", "passed_over"])
        write_tasks(folder, tasks)
        times = [(task.name, task.section, task.backtest_date) for task in tasks]
        return summary | {
            "contract": contract.check_samples(db),
            "content": [*sql.content_digest(db, ["samples"]), times],
        }


@contextmanager
def open_database(
    scratch: Path, settings: Settings, records: Output, cohort: Output
) -> Iterator[sql.Database]:
    """The stored records and cohort, as of the cohort's date."""
    limit = settings.reading.memory_limit_gb
    with sql.connect(limit, scratch, record=records.folder, cohort=cohort.folder) as db:
        show_events(db, cohort.folder)
        open_snapshot(db, date.fromisoformat(cohort.summary["as_of"]))
        yield db
