"""word2vec (Mikolov et al., 2013), with each journey as a sentence."""

import numpy as np

from me2vec_pipeline.baselines.node2vec import NEGATIVES
from me2vec_pipeline.baselines.service_methods import ServiceMethod
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.graphs.skipgram import fit_sequences
from me2vec_pipeline.graphs.sparse import unit_rows

_CONTEXT = 10
_LONGEST_SENTENCE = 10_000  # gensim ignores the rest
_QUICK_EVENTS = 600_000  # read in all passes together


class Word2Vec(ServiceMethod):
    def service_vectors(self, journeys: Journeys) -> np.ndarray:
        s, events = self.settings, len(journeys.service)
        # Events at one moment are stored by code, an order that means nothing.
        order = np.lexsort(
            (np.random.default_rng(s.seed).random(events), journeys.time, journeys.journey)
        )
        sentences = np.split(
            journeys.service[order],
            np.union1d(journeys.offsets, np.arange(0, events, _LONGEST_SENTENCE)),
        )
        passes = 30 if self.thorough else int(np.clip(_QUICK_EVENTS // events, 2, 10))
        return unit_rows(
            fit_sequences(
                sentences, len(journeys.services), s.dimensions, _CONTEXT, NEGATIVES, passes, s.seed
            )
        )
