"""Which of a model's own codes a code of the other ICD version stands for."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import pandas as pd

from me2vec_pipeline import terminology
from me2vec_pipeline.numerics.sparse import Sparse, count_pairs

_OTHER_VERSION = {"ICD9CM": "ICD10CM", "ICD10CM": "ICD9CM"}
_CATEGORY = 3  # characters; a shorter prefix is no longer the same disease
_PEOPLE_OF_A_RARE_CODE = 1.0


class Crosswalk:
    """The General Equivalence Mappings, narrowed to the codes that have a vector of their own."""

    def __init__(self, own: pd.DataFrame, enabled: bool) -> None:
        self._own = own
        self._versions = set(own.code_system.unique()) & set(_OTHER_VERSION if enabled else ())

    def equivalents(self, service_ids: pd.Series) -> Sparse:
        """(services, own codes) shares. What a row lacks of 1 goes to matches without a vector.

        A match counts for more the more of the mappings lead to it, and the more people have it.
        """
        rows, shares = [], []
        columns: list[int] = []
        for row, service_id in enumerate(service_ids if self._versions else []):
            if _OTHER_VERSION.get(service_id.partition(":")[0]) not in self._versions:
                continue
            weights, total = defaultdict[int, float](float), 0.0
            for match, share in terminology.crosswalk(service_id).items():
                found = self._own_rows(match)
                for column in found:
                    weights[column] += self._people[column] * share
                total += 0 if found else _PEOPLE_OF_A_RARE_CODE * share
            total += sum(weights.values())
            rows += [row] * len(weights)
            columns += weights
            shares += [weight / total for weight in weights.values()]
        return count_pairs(
            np.array(rows, np.int32),
            np.array(columns, np.int32),
            (len(service_ids), len(self._own)),
            np.array(shares, np.float32),
        )

    def _own_rows(self, match: str) -> list[int]:
        """The match and the codes below it, or the code that the data shortens it to."""
        if found := self._at_or_below.get(match):
            return found
        return [self._row[above] for above in _specific(match)[1:] if above in self._row][:1]

    @cached_property
    def _people(self) -> list[int]:
        return self._own.people.tolist()

    @cached_property
    def _row(self) -> dict[str, int]:
        return {
            service_id: row
            for row, service_id in enumerate(self._own.service_id)
            if service_id.partition(":")[0] in self._versions
        }

    @cached_property
    def _at_or_below(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for service_id, row in self._row.items():
            for prefix in _specific(service_id):
                found[prefix].append(row)
        return dict(found)


def _specific(service_id: str) -> list[str]:
    """A code and its ancestors as far up as its category."""
    lineage = (service_id, *terminology.ancestors(service_id))
    return [code for code in lineage if len(code.partition(":")[2]) >= _CATEGORY]
