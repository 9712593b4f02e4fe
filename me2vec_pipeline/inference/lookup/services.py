"""The neighbours of some services, and a code list from them."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from me2vec_pipeline import terminology
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.inference.lookup.neighbours import Neighbours
from me2vec_pipeline.inference.lookup.suggestions import NoOwnVector, has_word, suggest
from me2vec_pipeline.numerics.sparse import unit_rows
from me2vec_pipeline.storage.format_1 import current_services
from me2vec_pipeline.terminology.systems import DX, HCPCS, ICD9CM, ICD9PROC, ICD10CM, ICD10PCS, PX

NAMING_COLUMNS = ["service_id", "code_system", "code", "description"]
_FAMILIES = {DX: (DX, ICD9CM, ICD10CM), PX: (PX, HCPCS, ICD9PROC, ICD10PCS)}
_LEAST_PREFIX = 3  # a shorter one is more likely a slip than a wish for a whole chapter
_LEAST_MATCH = 0.5  # of a code's crosswalk, for the model's codes to stand for it
_FILLER = r"\b(?:unspecified|other|of|the|and|or|nos|without .*)\b"  # these narrow no meaning


class Search(NamedTuple):
    seeds: pd.DataFrame  # the model's services that the search stood for
    neighbours: pd.DataFrame


def service_table(model: Model) -> tuple[pd.DataFrame, np.ndarray]:
    """The services with a vector of their own, with their `people`, and the exported vectors."""
    stage = model.services
    return current_services(model)[[*NAMING_COLUMNS, "people"]], model.rotate(
        "services", stage.lookup_vectors
    )


def search_services(
    model: Model, wanted: str | Sequence[str], top: int, system: str | None = None
) -> Search:
    """Each of `wanted` has the same say, shared among its services by their numbers of people."""
    table, vectors = service_table(model)
    texts = [str(text).strip() for text in np.atleast_1d(np.array(wanted, object))]
    if not texts:
        raise UserError("Name at least one service.")
    found = [_find(model, table, text) for text in texts]
    people = table.people.to_numpy(np.float32)
    query = unit_rows(np.array([people[rows] @ unit_rows(vectors[rows]) for rows in found]))
    seeds, allowed = pd.unique(np.concatenate(found)), _in_system(table, system)
    allowed[seeds] = False
    neighbours = Neighbours(table, vectors).nearest(query.sum(axis=0), allowed, top)
    return Search(table.iloc[seeds].reset_index(drop=True), neighbours)


def code_list(search: Search) -> str:
    """A config file that sets `study.case_codes`, with a line for each code to keep or delete."""
    lines = ["# Review every line: a neighbour may be a treatment or a comorbidity.", "[study]"]
    lines.append("case_codes = [")
    for row in pd.concat([search.seeds.assign(similarity=np.nan), search.neighbours]).itertuples():
        facts = [
            "asked for" if np.isnan(row.similarity) else f"similarity {row.similarity:.2f}",
            *([row.description] if isinstance(row.description, str) else []),
        ]
        entry = json.dumps(terminology.list_entry(row.service_id), ensure_ascii=False)
        comment = re.sub(r"[\x00-\x1f\x7f]", " ", ": ".join(facts))
        lines.append(f"    {entry.replace(chr(0x7F), '')},  # {comment}")
    return "\n".join([*lines, "]", ""])


def _find(model: Model, table: pd.DataFrame, text: str) -> np.ndarray:
    """The rows that a code, a code list entry or some words mean."""
    for way in (_by_code, _by_entry, _by_words):
        if len(rows := way(table, text)):
            return rows
    label, _, code = text.rpartition(":")
    service_id = terminology.name_service(label or None, code).service_id if code else ""
    matches = model.services.crosswalk.equivalents(pd.Series([service_id]))
    if matches.sum() >= _LEAST_MATCH:
        return matches.indices[matches.data >= matches.data.max() / 2]
    common = table.sort_values("people", ascending=False, kind="stable")
    near = suggest(common.code, code if label.isupper() else text, _texts(common))
    described = common.drop_duplicates("code").set_index("code").description.dropna()
    hints = {name: described.get(name) for name in near}
    raise NoOwnVector("service", text, hints, model.settings.min_people)


def _by_code(table: pd.DataFrame, text: str) -> np.ndarray:
    """By service id or by code, dots and case aside."""
    bare = text.replace(".", "").upper()
    for column in (table.service_id, table.code):
        for fits in (column == text, column.str.replace(".", "", regex=False).str.upper() == bare):
            if len(rows := np.flatnonzero(fits)) > 1:
                choices = ", ".join(table.service_id.iloc[rows[:5]])
                raise UserError(f"'{text}' is a code of several systems. Name one of: {choices}.")
            if len(rows):
                return rows
    return rows


def _by_entry(table: pd.DataFrame, text: str) -> np.ndarray:
    """As in a study's code list: I50 is every code below it, and I20-I25 a range."""
    is_entry = len(text.rpartition(":")[2]) >= _LEAST_PREFIX and re.search(r"\d", text)
    meant = terminology.match_codes([text], table.service_id)[text] if is_entry else []
    rows = np.flatnonzero(table.service_id.isin(meant))
    return rows[np.argsort(-table.people.to_numpy()[rows], kind="stable")]


def _by_words(table: pd.DataFrame, text: str) -> np.ndarray:
    """One service that has all the words: the commonest, unless its text has much else in it."""
    # A code with a digit missing is a near miss, not a search.
    fits, texts = np.full(len(table), bool(re.search(r"[^\W\d]{3}", text))), _texts(table)
    for word in text.split():
        fits &= has_word(texts, word)
    if not len(rows := np.flatnonzero(fits)):
        return rows
    named = table.description.fillna(table.code).iloc[rows].str.lower()
    plain = named.str.replace(_FILLER, " ", regex=True)
    # Words before the ones asked for name something else, as in "polyneuropathy in diabetes".
    before = plain.str.partition(text.lower().split()[0])[0].str.count(r"\w+")
    extra = (plain.str.count(r"\w+") - len(text.split())).clip(0) + before
    merit = (table.people.iloc[rows] / (1 + extra)).mask(named == text.lower(), np.inf)
    return rows[[merit.argmax()]]


def _texts(table: pd.DataFrame) -> pd.Series:
    return table.code + " " + table.description.fillna("")


def _in_system(table: pd.DataFrame, system: str | None) -> np.ndarray:
    if system is None:
        return np.ones(len(table), bool)
    wanted = terminology.canonical_system(system.strip()) or ""
    systems = table.code_system.map(terminology.canonical_system, na_action="ignore")
    if not (fits := systems.isin(_FAMILIES.get(wanted, [wanted])).to_numpy(copy=True)).any():
        held = ", ".join(sorted(systems.dropna().unique())) or "none"
        raise UserError(f"No service is of the system '{system}'. The model's systems are: {held}.")
    return fits
