"""What a model is fitted on: journeys that may not fit in memory all at once."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import pandas as pd

from me2vec_pipeline.embedding.journeys import Journeys


class Population(Protocol):
    """`Journeys` are a population of one shard. A stored cohort is one of many."""

    @property
    def services(self) -> pd.DataFrame: ...

    @property
    def doctors(self) -> pd.DataFrame: ...

    @property
    def window_minutes(self) -> int: ...

    @property
    def doctors_are_specialties(self) -> bool: ...

    def shards(self) -> Iterator[Journeys]:
        """Each holds whole people, and has the population's own `services` and `doctors`."""

    def sample(self, most_events: int, seed: int) -> Journeys:
        """Everyone, or whole people drawn at random whose events add up to about `most_events`."""

    def services_seen_by(self, doctor: int) -> np.ndarray:
        """For each service, the events that this doctor had a part in."""
