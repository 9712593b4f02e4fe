"""The sources, and what later stages need to know of each. Light enough for the command line."""

from dataclasses import dataclass

EIGHT_DAYS = 8 * 24 * 60


@dataclass(frozen=True)
class Source:
    module: str
    """The module of `me2vec_pipeline.sources` with its `select` and `load`."""
    marks: tuple[str, ...] = ()
    """Columns of one table by which `me2vec init` recognises it."""
    has_clock_times: bool = False
    """Whether times of day are always kept."""
    has_dates: bool = True
    """Without dates, only the differences between one patient's times mean anything."""
    doctors_are_specialties: bool = False
    """Whether it lacks doctor ids, so that a care team's specialties stand for the doctors."""
    window_minutes: int = EIGHT_DAYS
    """How close in time two services must be to count as given together."""
    period_months: int | None = None
    """The spacing of its snapshots, where the data allows no other."""


SOURCES = {
    "synthetic": Source("claims"),
    "eicu": Source(
        "eicu",
        marks=("patientunitstayid",),
        has_clock_times=True,
        has_dates=False,
        doctors_are_specialties=True,
        window_minutes=60,
        period_months=12,
    ),
    "claims": Source("claims"),
    "synpuf": Source("synpuf", marks=("desynpuf_id",)),
    "omop": Source("omop", marks=("gender_concept_id",), has_clock_times=True),
    "meds": Source("meds", marks=("subject_id", "time", "code"), has_clock_times=True),
}
