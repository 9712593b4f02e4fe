"""What the service stage reads of a population: exact totals, and a bounded sample of journeys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from me2vec_pipeline.config import ModelSettings
from me2vec_pipeline.embedding.graphs.sampling import PrioritySample
from me2vec_pipeline.embedding.journeys import Journeys, people_per_column
from me2vec_pipeline.embedding.population import Population
from me2vec_pipeline.numerics.sparse import Sparse, column_sizes
from me2vec_pipeline.prefetch import prefetched
from me2vec_pipeline.progress import progress

MOST_EVENTS = 10_000_000


@dataclass(frozen=True)
class Windows:
    """Bundles of services that occur together."""

    counts: Sparse  # (windows, services)
    weights: np.ndarray  # how many of the population's windows each stands for


@dataclass(frozen=True)
class ServiceCounts:
    services: pd.DataFrame
    people: np.ndarray  # these three are exact, for each service
    journeys: np.ndarray
    events: np.ndarray
    whole: Windows  # the sampled journeys
    person: np.ndarray  # of each sampled journey
    short: Windows | None  # their windows of T

    @classmethod
    def of(cls, population: Population, settings: ModelSettings) -> Self:
        """One pass over the shards."""
        people, journeys, events = np.zeros((3, len(population.services)), np.int64)
        sample = PrioritySample(MOST_EVENTS, settings.seed, _take, _join)
        counted = prefetched((shard, shard.service_counts) for shard in population.shards())
        for shard, counts in progress(counted, "Counting services"):
            people += people_per_column(counts, shard.person)
            journeys += column_sizes(counts)
            events += np.bincount(shard.service, minlength=len(events))
            sample.add(shard, counts, shard.sizes)
        drawn, weights = sample.result()
        short = None
        if settings.services.journey_share < 1:
            tiles = drawn.window_counts(settings.services.window_minutes or drawn.window_minutes)
            last_event = np.cumsum(tiles.sum(axis=1), dtype=np.int64)
            short = Windows(tiles, weights[np.searchsorted(drawn.offsets, last_event) - 1])
        whole = Windows(drawn.service_counts, weights)
        return cls(population.services, people, journeys, events, whole, drawn.person, short)

    @classmethod
    def of_table(cls, services: pd.DataFrame, counts: Sparse) -> Self:
        """From (people, services) counts without times."""
        people, everyone = column_sizes(counts), np.arange(counts.shape[0])
        whole = Windows(counts, np.ones(len(everyone), np.float32))
        return cls(services, people, people, counts.sum(axis=0), whole, everyone, None)

    def scales(self, journey_share: float) -> list[tuple[Windows, float]]:
        """The time scales that have a share of the graph, with that share."""
        if self.short is None:
            return [(self.whole, 1.0)]
        both = [(self.whole, journey_share), (self.short, 1 - journey_share)]
        return [(windows, share) for windows, share in both if share]


def _take(journeys: Journeys, rows: np.ndarray) -> Journeys:
    return _bare(journeys).take(rows)


def _join(parts: Sequence[Journeys]) -> Journeys:
    return parts[0] if len(parts) == 1 else Journeys.join([_bare(part) for part in parts])


def _bare(j: Journeys) -> Journeys:
    """Without values, specialty votes and care teams, which are dear to carry along."""
    return Journeys(
        j.patients, j.services, j.doctors, j.offsets, j.service, j.doctor, j.time, j.window_minutes
    )
