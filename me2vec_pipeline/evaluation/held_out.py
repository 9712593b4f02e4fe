"""The label-free checks: finding services that were held out of people's journeys.

A model is fitted without them. Each held-out service is then ranked among those that its patient
did not have, by popularity alone and by popularity together with what the vectors say. Vectors that
say nothing leave the ranking as it is, so they cannot beat popularity.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from me2vec_pipeline.cohorts.splits import fold_of
from me2vec_pipeline.config import Settings
from me2vec_pipeline.embedding.journeys import Journeys, among_edges, people_per_column
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.embedding.services.stage import fit_services
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.evaluation.metrics import Metrics, beside_baseline, mean_of
from me2vec_pipeline.evaluation.refitting import refit_settings
from me2vec_pipeline.evaluation.verdicts import Finding, judge
from me2vec_pipeline.numerics.sparse import (
    Sparse,
    binary,
    column_sizes,
    commonest,
    count_pairs,
    entry_rows,
    normalize_rows,
    sample_rows,
    unit_rows,
)

TOP = 10
_MOST_HELD_OUT, _MOST_CANDIDATES, _MOST_NEIGHBOURS = 2000, 2000, 4000
_LEAST_CANDIDATES = 5
_BRIEF_STEPS = 80  # of training: enough to tell a sound stage from a broken one
# Of a standardized match, beside log popularity. Where a few codes are most of the data, as in MEPS,
# only a weak one helps.
_STRENGTHS = (0.0, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


@dataclass(frozen=True)
class HeldOutServices:
    rest: Journeys  # without any event of a held-out service in its journey
    journey: np.ndarray  # for each held-out service
    target: np.ndarray  # its place among the candidates
    candidates: np.ndarray  # the commonest services
    had: Sparse  # (journeys, candidates), in `rest`
    # The share of journeys with each. Counted without the held-out ones, it would be lowest for
    # just the services that are sought, and noise could beat it.
    popularity: np.ndarray

    @classmethod
    def of(cls, journeys: Journeys, settings: Settings, most: int = _MOST_HELD_OUT) -> Self:
        e, rng = settings.evaluation, np.random.default_rng(settings.seed)
        people = people_per_column(journeys.service_counts, journeys.person)
        candidates = commonest(people, _MOST_CANDIDATES, settings.min_people)
        if len(candidates) < _LEAST_CANDIDATES:
            raise NotEnoughData(
                f"fewer than {_LEAST_CANDIDATES} services are shared by {settings.min_people} people"
            )
        pairs = journeys.service_counts[:, candidates]
        # Each journey keeps one service, chosen at random, to find the others from.
        order = np.lexsort((rng.random(pairs.nnz), entry_rows(pairs)))
        free = np.delete(order, pairs.indptr[:-1][np.diff(pairs.indptr) > 0])
        size = min(round(e.hidden_share * pairs.nnz), most, e.max_examples, len(free))
        chosen = np.sort(rng.choice(free, size, replace=False))
        journey, target = entry_rows(pairs)[chosen], pairs.indices[chosen]
        if len(np.unique(journeys.person[journey])) < e.min_class_size:
            raise NotEnoughData(
                f"fewer than {e.min_class_size} people have a service that can be held out"
            )
        rest = journeys.keep_events(
            ~among_edges(journeys.journey, journeys.service, journey, candidates[target])
        )
        if e.shuffle_labels:
            target = rng.permutation(target)
        had, share = binary(rest.service_counts[:, candidates]), column_sizes(pairs) / len(rest)
        return cls(rest, journey, target, candidates, had, share.astype(np.float32))

    @property
    def person(self) -> np.ndarray:
        return self.rest.person[self.journey]

    def ranks(self, scores: np.ndarray) -> np.ndarray:
        """Each target's rank among the services that its journey lacks."""
        scores[self.had[self.journey].nonzero()] = -np.inf
        own = scores[np.arange(len(scores)), self.target, None]
        return (scores >= own).sum(axis=1)


def service_match(held: HeldOutServices, vectors: np.ndarray) -> np.ndarray:
    """(held out, candidates): the mean cosine to the services that the journey has."""
    units = unit_rows(vectors[held.candidates])
    units -= np.average(units, axis=0, weights=held.popularity)
    return unit_rows(normalize_rows(held.had[held.journey], 1) @ units) @ unit_rows(units).T


def patient_match(held: HeldOutServices, model: Model, seed: int) -> np.ndarray:
    """(held out, candidates): the log of how much commoner it is among the nearest other people."""
    pool = sample_rows(len(held.rest), _MOST_NEIGHBOURS, seed)
    asked, others = (
        np.nan_to_num(model.embed(held.rest.take(rows))) for rows in (held.journey, pool)
    )
    centre, count = others.mean(axis=0), int(np.clip(len(pool) ** 0.5, 1, 100))
    cosines = unit_rows(asked - centre) @ unit_rows(others - centre).T
    cosines[held.person[:, None] == held.rest.person[pool]] = -np.inf
    nearest = np.concatenate(
        [np.argpartition(part, -count)[:, -count:] for part in np.array_split(cosines, 16)]
    )
    neighbours = count_pairs(np.arange(nearest.size) // count, nearest.ravel(), cosines.shape)
    return np.log(((neighbours @ held.had[pool]).toarray() + 1) / (count * held.popularity + 1))


def score_match(
    check: str, held: HeldOutServices, match: np.ndarray, settings: Settings
) -> Finding:
    """How strongly the match counts beside popularity is chosen on the other half of the people."""
    match = np.nan_to_num(match)
    match /= match.std() + np.float32(1e-9)
    to_break_ties = np.random.default_rng(settings.seed).random(match.shape, np.float32) / 10_000
    prior = np.log(held.popularity) + to_break_ties
    ranks = np.array([held.ranks(prior + strength * match) for strength in _STRENGTHS])
    half = fold_of(held.rest.patients.person_id.iloc[held.journey], 2, settings.seed)
    best = np.array([(1 / ranks[:, half != own]).sum(axis=1).argmax() for own in (0, 1)])

    def measured(rank: np.ndarray) -> Metrics:
        return {"mrr": mean_of(1 / rank), f"recall_at_{TOP}": mean_of(rank <= TOP)}

    ours, popularity = measured(ranks[best[half], np.arange(len(half))]), measured(ranks[0])
    found = beside_baseline(ours, popularity, held.person, settings)
    return judge(check, found | {"samples": len(half)}, "mrr", None, "popularity")


def score_service_vectors(journeys: Journeys, settings: Settings) -> Finding:
    # Services say less than whole patients do, so it takes more of them to show it.
    held = HeldOutServices.of(journeys, settings, 3 * _MOST_HELD_OUT)
    stage = fit_services(held.rest, settings.for_model(journeys.window_minutes))
    match = service_match(held, stage.exported(journeys.services))
    return score_match("service_vectors", held, match, settings)


def score_patient_vectors(journeys: Journeys, fitted: Model, settings: Settings) -> Finding:
    """The figures are a refit's. The `fitted` model has seen the held-out services, so it has no
    figure to show, but it is the one that is saved: where it fails all the same, so does the check."""
    held = HeldOutServices.of(journeys, settings)

    def score(model: Model) -> Finding:
        match = patient_match(held, model, settings.seed)
        return score_match("patient_vectors", held, match, settings)

    brief = {
        "patients.encoder_steps": min(settings.patients.encoder_steps, _BRIEF_STEPS),
        "doctors.max_steps": min(settings.doctors.max_steps, _BRIEF_STEPS),
    }
    if (saved := score(fitted)).status != "passed":
        return saved
    return score(Model.fit(held.rest, refit_settings(settings, **brief)))
