"""A task's fitted risk model, and its use on windows of events."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse.linalg import lsqr

from me2vec_pipeline.cohorts.user_samples import FURTHER
from me2vec_pipeline.embedding.journeys import DAY, Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.services.placement import PlacedServices
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.numerics.sparse import binary
from me2vec_pipeline.prediction.attributes import event_ages, further_columns
from me2vec_pipeline.prediction.blend import Blend
from me2vec_pipeline.prediction.features import Features, Inputs

_ROWS_TO_SUMMARIZE = 20_000


@dataclass(frozen=True)
class Predictor:
    features: Features
    blend: Blend
    effects: np.ndarray
    """A linear summary of the whole blend, by which reasons are shortlisted: see `Inputs.events`."""

    @classmethod
    def fit(
        cls,
        windows: Journeys,
        samples: pd.DataFrame,
        vectors: np.ndarray,
        min_people: int,
        seed: int,
    ) -> Self:
        """`samples` has a row for each window, with its `label` and `weight`."""
        features, inputs = Features.fit(windows, samples, vectors, min_people)
        labels, weights = samples.label.to_numpy(int), samples.weight.to_numpy(float)
        blend = Blend.fit(inputs, labels, weights, windows.person, min_people, seed)
        some = inputs[np.arange(0, len(labels), 1 + len(labels) // _ROWS_TO_SUMMARIZE)]
        log_odds = blend.log_odds(some)
        # From a low risk upwards, so that whatever is common among the high ones earns an effect.
        above = log_odds - np.quantile(log_odds, 0.1)
        effects = lsqr(some.events(), above, damp=2.0, iter_lim=30)[0]
        return cls(features, blend, effects.astype(np.float32))


@dataclass(frozen=True)
class Facts:
    """What a risk means, and what the model learned it from."""

    outcome: str
    horizon_days: int | None
    lookback_days: int | None
    """The window of a sample that names no start. None: all earlier records."""
    history_days: int
    """The longest history that several training windows held. A list's windows are cut to it."""
    reach_days: float
    """How far back the training windows' events lay, but for the oldest tenth."""
    rate: float
    """Of the outcome, in the population that the training samples stand for."""
    known_after_days: Sequence[float] = ()
    """Where a list holds earlier predictions: the days by which none, a fifth, two fifths and so on
    of the outcomes are known."""


@dataclass(frozen=True)
class TaskModel:
    facts: Facts
    predictors: tuple[Predictor, ...]
    """If the first reads a label table's further columns, a second does without them."""
    shares: np.ndarray
    """The share of the training population that has each count of the last predictor."""

    @classmethod
    def fit(
        cls,
        embedding: Model,
        windows: Journeys,
        samples: pd.DataFrame,
        seed: int,
        outcome: str,
        horizon_days: int | None = None,
        lookback_days: int | None = None,
        known_after_days: Sequence[float] = (),
    ) -> Self:
        min_people, vectors = embedding.settings.min_people, embedding.embed(windows)
        predictors = [Predictor.fit(windows, samples, vectors, min_people, seed)]
        if further_columns(predictors[0].features.attributes.names):
            plain = samples.drop(columns=further_columns(samples))
            predictors.append(Predictor.fit(windows, plain, vectors, min_people, seed))

        ages, weights = event_ages(windows, samples), samples.weight.to_numpy(float)
        days = ages / DAY
        longest = pd.Series(days).groupby(windows.person[windows.journey]).max()
        facts = Facts(
            outcome,
            horizon_days,
            lookback_days,
            int(longest.nlargest(min_people).min()) + 1,
            round(float(np.quantile(days, 0.9)), 1),
            float(np.average(samples.label, weights=weights)),
            known_after_days,
        )
        counts = predictors[-1].features.counts
        present = binary(counts.transform(windows, ages, counts.membership(windows.services)))
        return cls(facts, tuple(predictors), (weights / weights.sum() @ present).astype(np.float32))

    def predictor_for(self, columns: Iterable[str]) -> Predictor:
        wanted = further_columns(self.predictors[0].features.attributes.names)
        return self.predictors[0 if set(wanted) <= set(columns) else -1]

    def missing_inputs(self, samples: pd.DataFrame) -> list[str]:
        """A sentence on each thing that the model learned from and that no sample has."""
        first, used = (
            p.features.attributes.names
            for p in (self.predictors[0], self.predictor_for(samples.columns))
        )
        notes = [
            f"The risk model uses {words}, which this data lacks, so everyone counts as average in it."
            for name, words in (("age_years", "age"), ("sex", "sex"))
            if name in used and len(samples) and samples[name].isna().all()
        ]
        if lacking := sorted(set(further_columns(first)) - set(samples.columns)):
            names = ", ".join(name.removeprefix(FURTHER) for name in lacking)
            notes.append(
                f"These columns are not given, so the model that does without further columns is used: {names}."
            )
        return notes


class Scorer:
    """A task's model, set up once for the services of some data and the columns of its samples."""

    def __init__(
        self,
        model: TaskModel,
        embedding: Model,
        services: pd.DataFrame,
        placed: PlacedServices,
        columns: Iterable[str] = (),
    ) -> None:
        self.facts, self.predictor = model.facts, model.predictor_for(columns)
        self.placed, self.placement = placed, self.predictor.features.place(services)
        self.embedding = embedding

    def inputs(self, windows: Journeys, samples: pd.DataFrame) -> Inputs:
        vectors = self.embedding.embed_and_count(windows, self.placed)[0]
        return self.predictor.features.transform(windows, samples, vectors, self.placement)

    def log_odds(self, windows: Journeys, samples: pd.DataFrame) -> np.ndarray:
        """Each depends on its own window and its own row of `samples` alone."""
        return self.predictor.blend.log_odds(self.inputs(windows, samples))


def require_cases(samples: pd.DataFrame, least: int) -> None:
    for label, words in ((1, "have"), (0, "do not have")):
        if samples.person_id[samples.label == label].nunique() < least:
            raise NotEnoughData(f"fewer than {least} people {words} the outcome")
