"""From a source's spelling of a code to the service that it means."""

import re
from functools import lru_cache
from typing import NamedTuple

from me2vec_pipeline.terminology import hierarchy
from me2vec_pipeline.terminology.descriptions import listed_description
from me2vec_pipeline.terminology.personal import has_personal_name, is_personal
from me2vec_pipeline.terminology.spelling import Era, settle
from me2vec_pipeline.terminology.systems import canonical_system, is_known_system, join_id

NOT_A_SERVICE = "birth, death, demographic or discharge outcome"


class Service(NamedTuple):
    service_id: str
    code_system: str | None
    code: str
    exclusion: str | None = None


class Naming:
    """How codes are named. A model of an older format brings the rules that it was fitted with."""

    def name(self, label: str | None, code: str, version: str | None, era: Era) -> Service:
        return name_service(label, code, version, era)

    def describe(self, service_id: str) -> str | None:
        return listed_description(service_id)

    def excludes(self, description: str) -> bool:
        """Whether a dictionary's name shows that its code is not a service."""
        return has_personal_name(description)

    def people_to_describe(self, min_people: int) -> int:
        """How many people must share a row's text for it to describe their code."""
        return min_people


CURRENT = Naming()


@lru_cache(maxsize=200_000)
def name_service(
    label: str | None, code: str, version: str | None = None, era: Era = Era.UNKNOWN
) -> Service:
    """The source's own spelling is kept for show only where it differs in case and punctuation.
    Anything more is one row's text, and would travel with a service that many people share."""
    system, settled = settle(label, code, version, era)
    if code.upper().replace(".", "") != settled.upper().replace(".", ""):
        code = hierarchy.with_dot(system, settled) if "." in code else settled
    plain_label = not is_known_system(system) or re.fullmatch(r"[A-Za-z0-9 _-]+", label or "")
    if canonical_system(label) != system or not plain_label:
        label = system
    exclusion = NOT_A_SERVICE if is_personal(system, settled) else None
    return Service(join_id(system, settled), label, code, exclusion)
