"""Bringing events that a model has not seen into journeys, under the rules it was fitted with."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from me2vec_pipeline.cohorts import cohort
from me2vec_pipeline.config import Settings, merge, resolve
from me2vec_pipeline.embedding.journeys import NO_DOCTOR, Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.services.stage import PlacedServices
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources import records
from me2vec_pipeline.sources.reading.staging import Stager
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage import sql
from me2vec_pipeline.storage.migrations import Format1Naming
from me2vec_pipeline.terminology.naming import CURRENT, Naming

_LEAST_COVERAGE = 0.5  # of the model's on its own training events
_COVERAGE_OF_COMMON_CODES = 0.1
_OWN_RULES = ("own_codes_only", "format_1_events")  # the others are cohort settings


def settings_for(model: Model, values: dict) -> Settings:
    """Every patient with an event is embedded, whatever floors the training cohort had."""
    rules = {name: rule for name, rule in model.event_rules.items() if name not in _OWN_RULES}
    floors = {"min_events": 1, "min_code_count": 1, "require_specialty": False}
    return resolve(merge(values, {"cohort": rules | floors}))


def naming_for(model: Model | None) -> Naming:
    if model and model.event_rules.get("format_1_events"):
        return Format1Naming(model.services.services)
    return CURRENT


def load_cohort(
    db: sql.Database, tables: list[InputTable], settings: Settings, model: Model | None
) -> list[dict]:
    """Create the `cohort_*` tables of all that `tables` hold. Returns the account of their rows."""
    quality = records.load_records(db, tables, settings, naming_for(model))
    last_day = "SELECT max(last_known_at)::DATE FROM spellings WHERE exclusion IS NULL"
    cohort.open_snapshot(db, sql.scalar(db, last_day))
    cohort.build_cohort(db, settings)
    return quality


def load_windows(
    db: sql.Database, tables: list[InputTable], settings: Settings
) -> tuple[pd.DataFrame, list[dict]]:
    """A user's samples in their own order, with each one's `patient` number, or -1."""
    stager = Stager(db, settings.reading)
    cohort.stage_windows(stager, tables, labelled=False)
    return sql.run_script(db, "labels/user_windows").df(), stager.quality


def under_rules(model: Model, journeys: Journeys, placed: PlacedServices) -> Journeys:
    if model.event_rules.get("own_codes_only"):
        return journeys.keep_events((placed.own_row >= 0)[journeys.service])
    return journeys


@dataclass
class Coverage:
    """How much of some events a model knows."""

    model: Model
    counts: Counter = field(default_factory=Counter)

    def add(self, journeys: Journeys, placed: PlacedServices) -> None:
        events = np.bincount(journeys.service, minlength=len(placed.own_row))
        doctors = np.bincount(
            journeys.doctor[journeys.doctor != NO_DOCTOR], minlength=len(journeys.doctors)
        )
        self.counts.update(
            events=int(events.sum()),
            new_code=int(events[placed.own_row < 0].sum()),
            unplaced=int(events[placed.rarity == 0].sum()),
            with_doctor=int(doctors.sum()),
            new_doctor=int(
                doctors[
                    ~journeys.doctors.doctor_id.isin(self.model.doctors.doctors.doctor_id)
                ].sum()
            ),
        )

    def shares(self) -> dict[str, float]:
        c = self.counts
        return {
            "unknown_code_share": c["new_code"] / max(c["events"], 1),
            "unplaced_code_share": c["unplaced"] / max(c["events"], 1),
            "unknown_doctor_share": c["new_doctor"] / max(c["with_doctor"], 1),
        }

    def refuse_another_coding(self, services: pd.DataFrame) -> None:
        unknown = self.shares()["unknown_code_share"]
        # A cohort that dropped its rare codes does not tell how many are to be expected.
        dropped_rare = self.model.event_rules.get("own_codes_only")
        expected = _COVERAGE_OF_COMMON_CODES if dropped_rare else self.model.services.coverage
        if 1 - unknown < _LEAST_COVERAGE * expected:
            ours, theirs = (
                ", ".join(table.code_system.fillna("none stated").value_counts().index[:5])
                for table in (self.model.services.services, services)
            )
            raise UserError(
                f"{unknown:.0%} of the events have a code that the model does not know, so they "
                f"seem to be in another coding. Its code systems: {ours}. Theirs: {theirs}."
            )
