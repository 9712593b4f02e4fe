"""What a user may have meant by an id, a code or some words that match nothing."""

import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pandas as pd

from me2vec_pipeline.errors import UnknownId

_SUGGESTIONS = 3
_LEAST_STEM = 3  # characters that two codes must share to be suggested as relatives
_LONGEST_QUERY = 200


class NoOwnVector(UnknownId):
    """A model does not record who was too rare for a vector, so the message gives both causes."""

    def __init__(self, kind: str, wanted: str, suggestions: dict[str, str | None], min_people: int):
        super().__init__(kind, wanted, list(suggestions))
        named = [f"{name} ({text})" if text else name for name, text in suggestions.items()]
        hint = f" Did you mean {' or '.join(named)}?" if named else ""
        self.args = (
            f"There is no {kind} '{wanted}' with a vector of its own: the data lacks it, or has it "
            f"for fewer than {min_people} people (min_people).{hint}",
        )


def suggest(ids: pd.Series, wanted: str, texts: pd.Series | None = None) -> list[str]:
    """Ids that begin like `wanted`, then those whose `texts` have its words, then near spellings.
    Among equals the order of `ids` holds, so put the commonest first."""
    wanted = wanted.strip()[:_LONGEST_QUERY]
    ids = ids.astype("str").reset_index(drop=True)
    bare, typed = ids.str.replace(".", "", regex=False).str.lower(), wanted.replace(".", "").lower()
    ways = [ids[bare.str.startswith(typed) & bool(typed)]]
    if texts is not None:
        # Codes nest, so one that shares its beginning is a relative. Other ids do not.
        stems = (typed[:length] for length in range(min(len(typed), 8) - 1, _LEAST_STEM - 1, -1))
        ways += [ids[bare.str.startswith(stem)] for stem in stems if re.search(r"\d", stem)]
        ways += [ids[_by_words(texts, wanted)]]
    found: dict[str, None] = {}
    for name in chain(*ways, _by_spelling(ids, wanted)):
        found[name] = None
        if len(found) == _SUGGESTIONS:  # which spares the search for spellings
            break
    return list(found)


def has_word(texts: pd.Series, word: str) -> np.ndarray:
    """Whether a word of each text begins with `word`."""
    return texts.str.contains(rf"(?:^|\W){re.escape(word)}", case=False, na=False).to_numpy(bool)


def _by_words(texts: pd.Series, wanted: str) -> np.ndarray:
    """The rows with the most of the words. A word that no text has is taken for a misspelling."""
    texts, hits = texts.astype("str"), np.zeros(len(texts))
    for word in re.findall(r"[^\W\d_]{3,}", wanted):
        if not (found := has_word(texts, word)).any():
            words = texts.str.lower().str.findall(r"[^\W\d_]{3,}").explode().dropna()
            for meant in islice(_by_spelling(words, word), 1):
                found = has_word(texts, meant)
        hits += found * np.log(1 + len(texts) / max(found.sum(), 1))
    return np.argsort(-hits, kind="stable")[: np.count_nonzero(hits)]


def _by_spelling(ids: pd.Series, wanted: str) -> Iterator[str]:
    import duckdb

    query = """SELECT id FROM (SELECT DISTINCT id FROM candidates WHERE abs(length(id) - length($1)) <= 3)
               WHERE damerau_levenshtein(lower(id), lower($1)) <= least(3, 1 + length($1) // 5)
               ORDER BY damerau_levenshtein(lower(id), lower($1)), id LIMIT $2"""
    if ids.empty:
        return
    with duckdb.connect() as db:
        db.register("candidates", ids.astype("str").to_frame("id"))
        found = db.execute(query, [wanted, _SUGGESTIONS]).fetchall()
    yield from (name for (name,) in found)
