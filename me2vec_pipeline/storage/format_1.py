"""Naming services for a model of format 1.

Format 1 named a service by its stated system alone, so I50.9 could be I509, DX:I509 or
ICD10CM:I509, and DX:E8801 stood for two codes. Ids that now merge or split cannot be rewritten
without changing vectors. So its stages keep their ids, new events are named for it as they were
then, and `current_services` gives the ids that users see.
"""

import re
import weakref
from functools import cached_property

import pandas as pd

from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.storage.migrations import FORMAT_1_EVENTS
from me2vec_pipeline.terminology import with_titles
from me2vec_pipeline.terminology.naming import CURRENT, NOT_A_SERVICE, Naming, Service, name_service
from me2vec_pipeline.terminology.spelling import Era

_SYSTEMS = {
    "ICD9CM": ("ICD9", "ICD9CM", "ICD9DX", "ICD9DIAG"),
    "ICD10CM": ("ICD10", "ICD10CM", "ICD10DX", "ICD10DIAG"),
    "ICD9PROC": ("ICD9PROC", "ICD9PX", "ICD9PCS"),
    "ICD10PCS": ("ICD10PCS", "ICD10PROC", "ICD10PX"),
    "HCPCS": ("CPT", "CPT4", "HCPCS"),
    "DX": ("DX", "DIAG", "DIAGNOSIS", "ICD"),
    "PX": ("PX", "PROC", "PROCEDURE"),
}
_ICD_SHAPE = re.compile(r"(?i)(\d{3}|[a-z]\d[0-9a-z]|e\d{3})\.?[0-9a-z]{0,4}")
_PERSONAL = re.compile(
    r"(?i)(MEDS_BIRTH|MEDS_DEATH|GENDER|SEX|RACE|ETHNICITY|HOSPITAL_DISCHARGE)(:|$)"
)


_namings: dict[int, "Format1Naming"] = {}  # by the identity of a service stage, while that lives


def naming_for(model: Model | None) -> Naming:
    """How to name the events that are given to `model`, or to a new fit."""
    return _format_1_naming(model) if model and FORMAT_1_EVENTS in model.event_rules else CURRENT


def current_services(model: Model) -> pd.DataFrame:
    """The model's table of services, under today's ids."""
    services = model.services.services
    if FORMAT_1_EVENTS not in model.event_rules:
        return with_titles(services)
    ids = services.service_id.map(_format_1_naming(model).current_ids)
    systems = services.code_system.where(ids == services.service_id, ids.str.partition(":")[0])
    return with_titles(services.assign(service_id=ids, code_system=systems))


def _format_1_naming(model: Model) -> "Format1Naming":
    if (key := id(model.services)) not in _namings:
        _namings[key] = Format1Naming(model.services.services)
        weakref.finalize(model.services, _namings.pop, key, None)
    return _namings[key]


class Format1Naming(Naming):
    """Names events for a model of format 1, whose `services` table is given."""

    def __init__(self, services: pd.DataFrame) -> None:
        known = services.sort_values("people", kind="stable")
        cells = known[["service_id", "code_system", "code"]].astype(object)
        self._known = {row[0]: Service(*row) for row in cells.where(cells.notna(), None).to_numpy()}
        self._systems = {_system(service.code_system) for service in self._known.values()}

    def name(self, label: str | None, code: str, version: str | None, era: Era) -> Service:
        system = _system(label)
        if system not in self._systems:  # never fitted on, so there is no old vector to keep
            current = name_service(label, code, version, era)
            if current.service_id in self._by_current_id:
                return self._by_current_id[current.service_id]
        service_id = f"{system}:{_code(system, code)}" if system else _code(system, code)
        is_personal = service_id not in self._known and _PERSONAL.match(service_id)
        return Service(service_id, label, code, NOT_A_SERVICE if is_personal else None)

    def describe(self, service_id: str) -> str | None:
        return None  # its words would move the codes that the model places by their text

    def excludes(self, description: str) -> bool:
        return False

    def people_to_describe(self, min_people: int) -> int:
        return 1

    @cached_property
    def current_ids(self) -> dict[str, str]:
        """Today's id for each old one. An id stays where it stood for two codes, or where a
        service with more people now has the same meaning."""
        owners: dict[str, str] = {}
        for old, service in self._known.items():
            if len(readings := _readings(service)) == 1:
                (new,) = readings
                owners[new] = new if new in self._known else old
        return {old: old for old in self._known} | {old: new for new, old in owners.items()}

    @cached_property
    def _by_current_id(self) -> dict[str, Service]:
        return {new: service for service in self._known.values() for new in _readings(service)}


def _readings(service: Service) -> set[str]:
    return {name_service(service.code_system, service.code, None, era).service_id for era in Era}


def _system(label: str | None) -> str | None:
    if label is None:
        return None
    letters = re.sub("[^A-Z0-9]", "", label.upper())
    named = (system for system, names in _SYSTEMS.items() if letters in names)
    return next(named, label.upper().replace(":", "_"))


def _code(system: str | None, code: str) -> str:
    if system is None:
        is_icd = bool(_ICD_SHAPE.fullmatch(code))
    else:
        is_icd = system.startswith("ICD") or system in ("DX", "PX", "HCPCS")
    is_short = re.fullmatch(r"[0-9A-Za-z.]{2,8}", code)
    return code.upper().replace(".", "") if is_icd and is_short else code
