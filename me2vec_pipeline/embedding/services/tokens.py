"""What is known of a code apart from its use: its words, parent codes, groups and system."""

import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from me2vec_pipeline import terminology
from me2vec_pipeline.numerics.sparse import Sparse, count_pairs

# A token is its kind, a space and a name. A category is the parent that names one disease or
# procedure, as I50 does.
WORD, PARENT, CATEGORY, GROUP, SYSTEM = "word", "parent", "category", "group", "system"
_CACHED = 100_000
_STEP_UP = 0.5  # the weight of the words of each level above a path's last
_STEM = 6  # letters, so that "ventilation" meets "ventilator"
_LEVELS = re.compile(r"\||//")
_IDENTIFIER = re.compile(r"[\w.-]*\d[\w.-]*")
_CATEGORY_LENGTH = 3
_ONE_SYSTEM = {"ICD9CM": "DX", "ICD10CM": "DX", "ICD9PROC": "PX", "ICD10PCS": "PX"}
Tokens = dict[str, float]


def tokens_of(services: pd.DataFrame, format_1: bool = False) -> list[Tokens]:
    """Each service's tokens with their weights. `parents`, where present, are the source's own."""
    descriptions = services.description.fillna("")
    if format_1:
        described = zip(
            services.service_id, services.code_system.notna(), descriptions, strict=True
        )
        return [_format_1_tokens(*service) for service in described]
    stated = services.get("parents", [None] * len(services))
    parents = [tuple(ids) if isinstance(ids, Iterable) else () for ids in stated]
    return list(map(_tokens, services.service_id, descriptions, parents))


def token_matrix(found: list[Tokens], column: dict[str, int]) -> Sparse:
    """(services, tokens) weights of the tokens that have a `column`."""
    rows = np.repeat(np.arange(len(found)), [len(service) for service in found])
    columns = np.array([column.get(name, -1) for service in found for name in service], np.int32)
    weights = np.array([weight for service in found for weight in service.values()], np.float32)
    known = columns >= 0
    return count_pairs(rows[known], columns[known], (len(found), len(column)), weights[known])


def kinds_of(tokens: Iterable[str]) -> np.ndarray:
    return np.array([token.partition(" ")[0] for token in tokens], "U8")


@lru_cache(maxsize=_CACHED)
def _tokens(service_id: str, description: str, parents: tuple[str, ...]) -> Tokens:
    system, code = terminology.split_id(service_id)
    tokens = _words(code, description or terminology.search_words(service_id) or "")
    for parent in parents:
        tokens |= _lineage(parent) | {_name(parent): 1.0}
    tokens |= _lineage(service_id)
    return tokens | ({f"{SYSTEM} {_ONE_SYSTEM.get(system, system)}": 1.0} if system else {})


def _lineage(service_id: str) -> Tokens:
    above = terminology.ancestors(service_id)
    # A code that is a whole category must meet the longer codes below it.
    names = [_name(code) for code in (service_id, *above)]
    names = names if above and names[0].startswith(CATEGORY) else names[1:]
    weights = {name: _STEP_UP ** (height / 2) for height, name in enumerate(names)}
    return weights | {f"{GROUP} {group}": 1.0 for group in terminology.groups(service_id)}


@lru_cache(maxsize=_CACHED)
def _name(service_id: str) -> str:
    system, code = terminology.split_id(service_id)
    length = _CATEGORY_LENGTH + (system == "ICD9CM" and code.startswith("E"))
    is_category = len(code) == length and _IDENTIFIER.fullmatch(code)
    return f"{CATEGORY if is_category else PARENT} {service_id}"


def _words(code: str, description: str) -> Tokens:
    """Those of the description, and of the code itself where it is text or a path."""
    levels = [] if _IDENTIFIER.fullmatch(code) else _LEVELS.split(code)
    weighted = [(level, _STEP_UP ** (len(levels) - at)) for at, level in enumerate(levels, 1)]
    return {
        f"{WORD} {word[:_STEM]}": weight
        for text, weight in [*weighted, (description, 1.0)]
        for word in re.findall(r"[^\W\d_]{3,}", text.lower())
    }


@lru_cache(maxsize=_CACHED)
def _format_1_tokens(service_id: str, has_system: bool, description: str) -> Tokens:
    """The rules that models of format 1 were fitted with, and must go on placing codes by."""
    system, code = service_id.split(":", 1) if has_system else ("", service_id)
    levels, is_identifier = _LEVELS.split(code), _IDENTIFIER.fullmatch(code)
    parents = ["|".join(levels[:depth]) for depth in range(1, len(levels))]
    nested = re.fullmatch(r"ICD.*|DX|PX|HCPCS|ATC|OPCS.*|READ|", system)
    if is_identifier and system == "NDC":
        parents = [code[:9]]
    elif is_identifier and len(code) <= 8 and nested:
        parents = [code[:length] for length in range(1, max(len(code), 4)) if length <= len(code)]
    return _words(code, description) | {
        f"{PARENT} {system}:{parent}": _STEP_UP ** (height / 2)
        for height, parent in enumerate(reversed(parents))
    }
