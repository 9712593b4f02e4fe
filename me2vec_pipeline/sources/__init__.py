"""The sources: which tables each one reads. Their logic is in `sql/sources/`."""

from collections.abc import Callable
from dataclasses import dataclass

from me2vec_pipeline.config import Settings
from me2vec_pipeline.sources import claims, eicu, meds, omop, synpuf
from me2vec_pipeline.sources.reading.staging import Stager
from me2vec_pipeline.sources.reading.tables import InputTable

EIGHT_DAYS = 8 * 24 * 60


@dataclass(frozen=True)
class Source:
    select: Callable[[list[InputTable], Settings], list[InputTable]]
    """Picks the tables it reads from those found, and refuses an input that lacks one."""
    load: Callable[[Stager, list[InputTable], Settings], None]
    """Replaces the empty views of the contract with its own."""
    has_clock_times: bool = False
    window_minutes: int = EIGHT_DAYS
    doctors_are_specialties: bool = False


_CLAIMS = Source(claims.select, claims.load)
SOURCES = {
    "synthetic": _CLAIMS,
    "claims": _CLAIMS,
    "synpuf": Source(synpuf.select, synpuf.load),
    "omop": Source(omop.select, omop.load),
    "meds": Source(meds.select, meds.load, has_clock_times=True),
    "eicu": Source(
        eicu.select,
        eicu.load,
        has_clock_times=True,
        window_minutes=60,
        doctors_are_specialties=True,
    ),
}
