"""What a code's own text says about it: the words of its description, and its parent codes."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from me2vec_pipeline.embedding.graphs.sparse import Sparse, count_pairs

WORD, PARENT = "word ", "parent "
_STEP_UP = 0.5  # the weight of each level above a code's own
_STEM = 6  # letters, so that "ventilation" meets "ventilator"
_LEVELS = re.compile(r"\||//")
_NESTED_BY_PREFIX = re.compile(r"ICD.*|DX|PX|HCPCS|ATC|OPCS.*|READ|")
_NDC_PRODUCT_DIGITS = 9


def token_matrix(services: pd.DataFrame, tokens: pd.Index | None = None) -> tuple[Sparse, pd.Index]:
    """(services, tokens) weights, over the given tokens or else all that occur, sorted."""
    described = zip(
        services.service_id,
        services.code_system.notna(),
        services.description.fillna(""),
        strict=True,
    )
    found = [_tokens(*service) for service in described]
    names = pd.Index([name for service in found for name in service], dtype="str")
    tokens = names.unique().sort_values() if tokens is None else tokens
    rows = np.repeat(np.arange(len(found)), [len(service) for service in found])
    columns = tokens.get_indexer(names)
    weights = np.array([w for service in found for w in service.values()], np.float32)
    known = columns >= 0
    return count_pairs(
        rows[known], columns[known], (len(found), len(tokens)), weights[known]
    ), tokens


@lru_cache(maxsize=100_000)
def _tokens(service_id: str, has_system: bool, description: str) -> dict[str, float]:
    system, code = service_id.split(":", 1) if has_system else ("", service_id)
    levels = _LEVELS.split(code)
    is_identifier = len(levels) == 1 and re.fullmatch(r"[\w.-]*\d[\w.-]*", code)
    tokens: dict[str, float] = {}
    for height, level in reversed(list(enumerate([] if is_identifier else levels[::-1]))):
        tokens |= dict.fromkeys(_words(level), _STEP_UP**height)
    tokens |= dict.fromkeys(_words(description), 1.0)

    parents = ["|".join(levels[:depth]) for depth in range(1, len(levels))]
    if is_identifier and system == "NDC":
        parents = [code[:_NDC_PRODUCT_DIGITS]]
    elif is_identifier and len(code) <= 8 and _NESTED_BY_PREFIX.fullmatch(system):
        parents = [code[:length] for length in range(1, max(len(code), 4)) if length <= len(code)]
    for height, parent in enumerate(reversed(parents)):
        tokens[f"{PARENT}{system}:{parent}"] = _STEP_UP ** (height / 2)
    return tokens


def _words(text: str) -> list[str]:
    return [WORD + word[:_STEM] for word in re.findall(r"[^\W\d_]{3,}", text.lower())]
