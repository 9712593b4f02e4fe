"""Nearest neighbours by cosine, and finding what a user means by an id, a code or some words."""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from me2vec_pipeline.errors import UnknownId, UserError

_SUGGESTIONS = 3


class Neighbours:
    """`table` has a row for each vector, and its first column holds the ids."""

    def __init__(self, table: pd.DataFrame, vectors: np.ndarray) -> None:
        self.table, self.vectors = table.reset_index(drop=True), vectors
        self.lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        self.unplaced = np.flatnonzero(~(self.lengths > 0))

    @cached_property
    def ids(self) -> pd.Series:
        return self.table.iloc[:, 0].astype("str")

    def row_of(self, wanted: object) -> int:
        return find_row(self.ids, wanted, str(self.table.columns[0]).removesuffix("_id"))

    def around(self, row: int, top: int) -> pd.DataFrame:
        if not self.lengths[row] > 0:
            raise UserError("The model knows nothing about it, so it has no neighbours.")
        with np.errstate(invalid="ignore", divide="ignore"):
            cosines = self.vectors @ (self.vectors[row] / self.lengths[row]) / self.lengths
        cosines[self.unplaced] = cosines[row] = -np.inf
        best = best_of(cosines, top)
        return self.table.iloc[best].assign(similarity=cosines[best]).reset_index(drop=True)


def best_of(scores: np.ndarray, top: int) -> np.ndarray:
    """The positions of the highest finite scores, best first."""
    if top < 1:
        raise UserError("Ask for at least one result.")
    best = (
        np.sort(np.argpartition(scores, -top)[-top:])
        if top < len(scores)
        else np.arange(len(scores))
    )
    best = best[np.argsort(-scores[best], kind="stable")]
    return best[np.isfinite(scores[best])]


def find_row(ids: pd.Series, wanted: object, kind: str) -> int:
    if len(rows := np.flatnonzero(ids == str(wanted).strip())):
        return int(rows[0])
    raise UnknownId(kind, str(wanted), near_misses(ids, str(wanted)))


def find_service(services: pd.DataFrame, wanted: str) -> int:
    """By service id, by code (dots and case aside), or by words of the description. Among several
    that the words fit, it is the one whose text has least else in it."""
    text = wanted.strip()
    bare = text.replace(".", "").upper()
    for column in (services.service_id, services.code):
        for fits in (column == text, column.str.replace(".", "", regex=False).str.upper() == bare):
            if len(rows := np.flatnonzero(fits)) > 1:
                choices = ", ".join(services.service_id.iloc[rows[:5]])
                raise UserError(f"'{text}' is a code of several systems. Name one of: {choices}.")
            if len(rows):
                return int(rows[0])
    described = (services.code + " " + services.description.fillna("")).str.lower()
    fits = np.full(len(services), bool(text))
    for word in text.lower().split():
        fits &= described.str.contains(rf"(?:^|\W){re.escape(word)}").to_numpy(bool)
    # A code with a digit missing is a near miss, not a search.
    if fits.any() and re.search(r"[^\W\d]{3}", text):
        return int(np.flatnonzero(fits)[described[fits].str.len().argmin()])
    raise UnknownId("service", text, near_misses(services.code, text))


def near_misses(ids: pd.Series, wanted: str) -> list[str]:
    import duckdb

    query = """SELECT id FROM (SELECT DISTINCT id FROM candidates WHERE abs(length(id) - length($1)) <= 3)
               WHERE damerau_levenshtein(lower(id), lower($1)) <= least(3, 1 + length($1) // 5)
               ORDER BY damerau_levenshtein(lower(id), lower($1)), id LIMIT $2"""
    with duckdb.connect() as db:
        db.register("candidates", ids.to_frame("id"))
        return [found for (found,) in db.execute(query, [wanted[:200], _SUGGESTIONS]).fetchall()]
