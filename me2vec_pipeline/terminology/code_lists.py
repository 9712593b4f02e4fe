"""Code lists: which services an entry means, and how a service is written as an entry."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.terminology import icd
from me2vec_pipeline.terminology.descriptions import describe
from me2vec_pipeline.terminology.hierarchy import with_dot
from me2vec_pipeline.terminology.spelling import diagnosis_readings, settle
from me2vec_pipeline.terminology.systems import (
    DX,
    HCPCS,
    ICD9CM,
    ICD9PROC,
    ICD10CM,
    ICD10PCS,
    NDC,
    PX,
    canonical_system,
    join_id,
    split_id,
)

Codes = dict[str | None, list[tuple[str, str]]]  # by system: each code in capitals, and its id
Test = Callable[[str], bool]
_RANGE = re.compile(r"([0-9A-Z][0-9A-Z.]{1,7}) ?[-\N{EN DASH}] ?([0-9A-Z][0-9A-Z.]{1,7})")
_NDC_PRODUCT = 9


@dataclass(frozen=True)
class Span:
    """A test for the codes from `first` to `last`, and those below `last`."""

    system: str
    first: str
    last: str

    def __call__(self, code: str) -> bool:
        return self.first <= code and code[: len(self.last)] <= self.last


class CodeIndex:
    """Some services, for entries to be matched against."""

    def __init__(self, service_ids: Iterable[str]) -> None:
        self._codes: Codes = defaultdict(list)
        for service_id in service_ids:
            system, code = settle(*split_id(service_id))  # an older model's ids are not settled yet
            key = code.replace("-", "") if system == NDC else code.upper()
            self._codes[system].append((key, service_id))

    def match(self, entry: str) -> tuple[set[str], Span | None]:
        """The ids that an entry means, and its span if it has one. An entry is CODE, CODE* or
        FIRST-LAST, with SYSTEM: before it or without. An ICD code includes everything below it.

        Raises UserError for an entry that could mean two things in these services.
        """
        tests = _tests(entry, self._codes)
        span = next(iter(tests.values()), None)
        return _found(tests, self._codes), span if isinstance(span, Span) else None

    def of_version(self, system: str) -> list[tuple[str, str]]:
        """The codes of an ICD system with their ids."""
        return [
            pair for name in _editions(system, self._codes) for pair in self._codes.get(name, ())
        ]


def match_codes(entries: Iterable[str], service_ids: Iterable[str]) -> dict[str, list[str]]:
    index = CodeIndex(service_ids)
    return {entry: sorted(index.match(entry)[0]) for entry in entries}


def two_readings(entry: str) -> dict[str, str]:
    """The entry with each version's name before it, if it could be of both, as V22 could."""
    text = entry.strip().upper().removeprefix(f"{DX}:")
    readings = diagnosis_readings(_ends(text)[0])
    in_both = sum(icd.code_set(system).has(code) for system, code in readings.items()) > 1
    return {system: join_id(system, text) for system in readings if in_both}


def list_entry(service_id: str) -> str:
    """The entry that means this service, and for an ICD code those below it: ICD10CM:I50.9."""
    system, code = settle(*split_id(service_id))
    return join_id(system, with_dot(system, code)) if system or ":" not in code else f":{code}"


def explained(entry: str) -> str:
    description = describe(entry.replace(".", ""))
    return f"{entry} ({description})" if description else entry


def _tests(entry: str, codes: Codes) -> dict[str | None, Test]:
    label, colon, text = (part.strip() for part in entry.partition(":"))
    if not colon:
        label, text = "", label
    system, text = canonical_system(label), text.upper()
    if not text:
        return {}
    if system in (None, DX) and (tests := _diagnoses(entry, text, codes)):
        return tests
    if system is not None or colon:
        return _in_system(system, text)
    # No diagnosis is written so. Its shape may name another system, or only one may have it.
    shape = settle(None, _ends(text)[0])[0]
    shaped = _in_system(shape, text) if shape else {}
    if _found(shaped, codes):
        return shaped
    having = [name for name in codes if _found({name: _exact(text)}, codes)]
    if None not in having and len(having) > 1:
        raise _ambiguous(entry, [f"{name}:{text}" for name in sorted(map(str, having))])
    return {None if None in having else having[0]: _exact(text)} if having else shaped


def _diagnoses(entry: str, text: str, codes: Codes) -> dict[str | None, Test]:
    """Nothing, where no diagnosis begins so."""
    first, last = _ends(text)
    if first.isdigit() and len(first) < 3 and not text.endswith("*"):
        if codes.get(ICD9CM) and not any(code == first for code, _ in codes.get(None, ())):
            raise _ambiguous(entry, [first.zfill(3), f"{first}*"])
        return {}
    readings = diagnosis_readings(first)
    if len(first) < 3:
        readings = dict.fromkeys((ICD9CM, ICD10CM), first)
    is_billed = settle(None, first)[0] in (HCPCS, ICD9PROC, ICD10PCS)
    readings = {
        system: code
        for system, code in readings.items()
        if icd.code_set(system).has(code)
        or any(other.startswith(code) for other, _ in codes.get(system, ()) if not is_billed)
    }
    if len(readings) > 1:
        readings = {system: code for system, code in readings.items() if codes.get(system)}
        if len(readings) > 1:
            raise _ambiguous(entry, [f"{s}:{with_dot(s, code)}" for s, code in readings.items()])
        readings = readings or {ICD10CM: first}
    tests: dict[str | None, Test] = {}
    for system in readings:
        span = Span(system, _spelled(system, first), _spelled(system, last))
        tests |= dict.fromkeys([*_editions(system, codes), DX], span)
    return tests


def _editions(system: str, codes: Codes) -> list[str]:
    """National editions, such as ICD10GM, share the version's categories."""
    stem = system.removesuffix("CM")
    return [system, *(s for s in codes if s and s.startswith(stem) and s not in icd.SYSTEMS)]


def _in_system(system: str | None, text: str) -> dict[str | None, Test]:
    if system is None or not (system in (DX, PX, HCPCS, NDC, "ATC") or system.startswith("ICD")):
        return {system: _exact(text)}
    if system == NDC:
        stem, is_prefix = text.rstrip("*-"), text.endswith("*")
        code = stem if is_prefix and "-" not in stem else settle(NDC, stem)[1].replace("-", "")
        return {NDC: _exact(f"{code}*" if is_prefix or len(code) == _NDC_PRODUCT else code)}
    first, last = _ends(text)
    if text.endswith("*") and "." not in first:
        systems = (PX, HCPCS, ICD9PROC, ICD10PCS) if system == PX else (system,)
        return dict.fromkeys(systems, Span(system, first, first))
    settled, code = settle(system, first)
    if settled == HCPCS and first == last:
        return {HCPCS: _exact(code)}
    if settled == PX and icd.code_set(ICD10PCS).has(code):
        settled = ICD10PCS
    return {settled: Span(settled or system, code, settle(system, last)[1])}


def _ends(text: str) -> tuple[str, str]:
    """The first and the last code of a range, or the same code twice. I50.* and I50.x mean I50."""
    found = _RANGE.fullmatch(text)
    is_range = found and abs(len(found[1].partition(".")[0]) - len(found[2].partition(".")[0])) < 2
    ends = found.groups() if found and is_range else (text, text)
    first, last = (re.sub(r"\.X+$|(?<=\.\d)X$", "", end.rstrip("*.")) for end in ends)
    return first, last


def _spelled(system: str, text: str) -> str:
    return diagnosis_readings(text).get(system, text.replace(".", ""))


def _exact(text: str) -> Test:
    if text.endswith("*"):
        return lambda code: code.startswith(text.rstrip("*"))
    return lambda code: code == text


def _found(tests: dict[str | None, Test], codes: Codes) -> set[str]:
    return {
        service_id
        for system, test in tests.items()
        for code, service_id in codes.get(system, ())
        if test(code)
    }


def _ambiguous(entry: str, readings: list[str]) -> UserError:
    return UserError(
        f"The code list entry '{entry}' could mean {' or '.join(map(explained, readings))}. "
        "Write the one that you mean."
    )
