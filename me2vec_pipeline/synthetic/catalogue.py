"""The synthetic codes: familiar ones for each condition, and a long tail of invented ones."""

import numpy as np
import pandas as pd

from me2vec_pipeline.synthetic.conditions import CONDITIONS, LEUKEMIA, OFFICE_VISIT

SYSTEMS = ("ICD10CM", "HCPCS", "DRUG")
DIAGNOSIS, PROCEDURE, DRUG = range(3)
_TAIL_WORDS = ("finding", "procedure", "drug")
_TAIL_SHARE = 0.25  # of a condition's uses


class Catalogue:
    """`codes` has a row a service; `draw` picks services for conditions."""

    def __init__(self, size: int) -> None:
        named = [
            (number * 3 + kind, SYSTEMS[kind], *_entry(entry.strip(), kind))
            for number, condition in enumerate(CONDITIONS)
            for kind, entries in enumerate(condition.codes.split("|"))
            for entry in entries.split(";")
            if entry
        ]
        uses = pd.DataFrame(named, columns=["group", "code_system", "code", "description"])
        uses = pd.concat([uses.assign(rare=False), _tail(uses, size)], ignore_index=True)
        uses = uses.sort_values("group", kind="stable")
        rank = uses.groupby(["group", "rare"]).cumcount() + 1.0
        zipf = (1 / rank) / (1 / rank).groupby([uses.group, uses.rare]).transform("sum")
        weight = zipf * np.where(uses.rare, _TAIL_SHARE, 1 - _TAIL_SHARE)
        by_group = weight.groupby(uses.group)
        # Group g's services divide the interval (g, g + 1], so one search draws for all groups.
        self._edges = (uses.group + by_group.cumsum() / by_group.transform("sum")).to_numpy()
        self._services = pd.factorize(uses.code_system + uses.code)[0]
        self.codes = uses.drop_duplicates(["code_system", "code"]).reset_index(drop=True)[
            ["code_system", "code", "description"]
        ]

    def draw(self, condition: np.ndarray, kind: np.ndarray | int, chance: np.ndarray) -> np.ndarray:
        """The service at each quantile `chance` of a condition's codes of one kind."""
        position = condition * 3 + kind + np.clip(chance, 1e-9, 1 - 1e-9)
        return self._services[np.searchsorted(self._edges, position)]


def _entry(entry: str, kind: int) -> tuple[str, str]:
    code, _, description = entry.partition(" ")
    return (entry, entry) if kind == DRUG else (code, description)


def _tail(named: pd.DataFrame, size: int) -> pd.DataFrame:
    """Invented codes that extend a familiar code of their condition, as rare real ones do."""
    heads = named[named.group // 3 != CONDITIONS.index(OFFICE_VISIT)].drop_duplicates("group")
    number = np.arange(size - len(named.drop_duplicates(["code_system", "code"])))
    tail = heads.iloc[number % len(heads)].reset_index(drop=True)
    kind = tail.group % 3
    stem = tail.code.str[:3].where(kind != DRUG, "agent")
    serial = (stem.groupby(stem).cumcount() + 1).map(lambda n: np.base_repr(n, 36).zfill(2))
    # Leukemia's invented codes come before its diagnosis too, so they do not name it.
    words = ["hematology" if condition is LEUKEMIA else condition.name for condition in CONDITIONS]
    names = np.array(words)[tail.group // 3]
    return tail.assign(
        code=stem + np.array([".X", "X", " "])[kind] + serial,
        description=names + " " + np.array(_TAIL_WORDS)[kind] + " " + serial,
        rare=True,
    )
