"""When each person was observed, and until when outcomes are complete."""

from datetime import date

from me2vec_pipeline.config import Settings
from me2vec_pipeline.sources.span import known_span
from me2vec_pipeline.storage.sql import Database, run_script, scalar


def observe(db: Database, enrolment_gap_days: int) -> None:
    """Create `observation`, unless it is there for this gap."""
    if scalar(db, "SELECT getvariable('enrolment_gap_days')") != enrolment_gap_days:
        gap, enrolled = enrolment_gap_days, has_enrolment(db)
        run_script(db, "labels/observation", enrolment_gap_days=gap, has_enrolment=enrolled)


def has_enrolment(db: Database) -> bool:
    return scalar(db, "SELECT EXISTS (FROM record_enrolment)")


def snapshot_date(db: Database) -> date:
    return scalar(db, "SELECT as_of()::DATE")


def last_observed_day(db: Database) -> date:
    """The time after the records end is unobserved, whatever date the snapshot has."""
    last_stay = scalar(db, "SELECT max(known_at)::DATE FROM known_encounters")
    return min(snapshot_date(db), max(known_span(db).last, last_stay or date.min))


def run_out_days(db: Database, settings: Settings, of_admissions: bool = False) -> int:
    """How long after an event, or an admission, its claim has all but surely arrived."""
    if settings.cohort.run_out_days is not None:
        return settings.cohort.run_out_days
    run_script(db, "labels/run_out")
    days = scalar(db, "FROM run_out(admission_delays)") if of_admissions else None
    # A few admissions say little of the slowest ones, so the other claims have a say too.
    return 0 if days == 0 else max(days or 0, scalar(db, "FROM run_out(event_delays)"))


def run_out_note(task: str, days: int) -> list[str]:
    note = (
        f"Claims take up to {days} days to arrive, so the task '{task}' has no samples whose "
        f"follow-up ends in the last {days} days before the snapshot's date."
    )
    return [note] if days else []
