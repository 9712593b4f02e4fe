"""What an ICD code is called."""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import islice, takewhile
from statistics import mean

import pandas as pd

from me2vec_pipeline.terminology import icd
from me2vec_pipeline.terminology.hierarchy import category, crosswalk, groups, with_dot
from me2vec_pipeline.terminology.systems import ICD9CM, ICD10CM, join_id, split_id

_CACHED = 200_000
_NEARLY_ALL = 0.8
_LINKING_WORDS = frozenset(
    "a an and as at by due for from in involving of on or other the to with without specified "  # noqa: SIM905
    "unspecified not stage".split()
)
_EXAMPLES = 3


@lru_cache(maxsize=_CACHED)
def describe(service_id: str) -> str | None:
    """The title of an ICD code or of one of `groups`, or None."""
    system, code = split_id(service_id)
    if text := listed_description(service_id):
        return text
    if system == ICD10CM:
        return icd.icd10_title(code)
    below = _below(service_id) if system == ICD9CM else {}
    return _icd9_title(code, below) if below else None


def listed_description(service_id: str) -> str | None:
    """Of a billable code or a group. Vectors read these, and the titles of categories are for show."""
    system, code = split_id(service_id)
    if system == "CCS":
        return icd.ccs()[1].get(code)
    if system in ("BLOCK", "CHAPTER"):
        return icd.ranges(f"{system.lower()}s").get(code)
    return icd.code_set(system).descriptions.get(code) if system in icd.SYSTEMS else None


def with_titles(services: pd.DataFrame) -> pd.DataFrame:
    """For show: with a title for each code that has no description. Older models and homes hold a
    category's `search_words` in its place."""
    shown = [
        text if isinstance(text, str) and text != search_words(id_) else describe(id_)
        for id_, text in zip(services.service_id, services.description, strict=True)
    ]
    return services.assign(description=pd.Series(shown, services.index, "str"))


@lru_cache(maxsize=_CACHED)
def search_words(service_id: str) -> str | None:
    """Words of the codes below a category, by which its vector finds relatives. They are no name
    for it. Saved models place the categories that they have not seen by these very words."""
    below = _below(service_id)
    return _words_of(split_id(service_id)[1], below) if below else None


def _below(service_id: str) -> dict[str, str]:
    """The billable codes below a category or subcategory, with their descriptions."""
    system, code = split_id(service_id)
    if system not in icd.SYSTEMS or listed_description(service_id):
        return {}
    codes, is_category = icd.code_set(system), len(code) >= len(category(system, code + "00"))
    return {child: codes.descriptions[child] for child in codes.below(code) if is_category}


def _icd9_title(code: str, below: dict[str, str]) -> str | None:
    """No maintained package has ICD-9's category titles, so this is the first name that holds for
    nearly all the codes below: an ICD-10 category's, their unspecified form's, or a block's."""
    shares = defaultdict[str, float](float)
    for match, share in crosswalk(join_id(ICD9CM, code)).items():
        stems = {join_id(ICD10CM, split_id(match)[1][:length]) for length in (3, len(code))}
        for above in stems.union(group for group in groups(match) if group.startswith("BLOCK")):
            shares[above] += share
    # In this order a subcategory comes before its category, and that before a block.
    holding = max((above for above in shares if shares[above] >= _NEARLY_ALL), default="")
    if holding.startswith(ICD10CM):
        return describe(holding)
    name = _unspecified_form(code, below)
    if name and mean(name.lower() in text.lower() for text in below.values()) >= _NEARLY_ALL:
        return name
    return f"{describe(holding)} ({with_dot(ICD9CM, code)})" if holding else None


def _words_of(code: str, below: dict[str, str]) -> str:
    """The name of its unspecified form, the words that its codes begin with, or else examples."""
    if name := _unspecified_form(code, below):
        return name
    columns = zip(*(text.replace(",", "").split() for text in below.values()), strict=False)
    words = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
    loose = takewhile(lambda word: word.lower() in _LINKING_WORDS, reversed(words))
    if opening := " ".join(words[: len(words) - len(list(loose))]):
        return opening
    shortest_last = sorted(below, key=lambda child: -len(below[child]))
    examples = {child[: len(code) + 1]: below[child] for child in shortest_last}
    names = dict.fromkeys(examples[branch].partition(",")[0].lower() for branch in sorted(examples))
    return "Includes " + "; ".join(islice(names, _EXAMPLES))


def _unspecified_form(code: str, below: dict[str, str]) -> str | None:
    """Heart failure, from "Heart failure, unspecified" or "Unspecified heart failure"."""
    pattern = r"(?i)unspecified (?!site|part)([^,]+).*|(.+?)(?:, site| of|,) unspecified.*"
    for ending in ("9", "90", "9XA", "909", "90XA", "99"):  # by convention
        if found := re.fullmatch(pattern, below.get(code + ending, "")):
            name = found[1] or found[2]
            return name[0].upper() + name[1:]
    return None
