"""What a claims table is, judged by its columns: events, demographics, providers and so on."""

import re
from dataclasses import dataclass, field
from typing import Any

from me2vec_pipeline.config import CodeColumns
from me2vec_pipeline.config.claims import CLAIMS_COLUMNS
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.aliases import ALIASES, guess_columns
from me2vec_pipeline.sources.reading.tables import InputTable, plain_name

STANDARD_CODE_COLUMNS = [
    CodeColumns(columns="code"),
    CodeColumns(columns="code*", doctor="doctor_id*"),
    CodeColumns(columns="dx", system="DX"),
    CodeColumns(columns="dx*", system="DX", doctor="doctor_id*"),
    CodeColumns(columns="px", system="PX"),
    CodeColumns(columns="px*", system="PX", doctor="doctor_id*"),
    CodeColumns(columns="cpt*", system="HCPCS", doctor="doctor_id*"),
    CodeColumns(columns="hcpcs*", system="HCPCS", doctor="doctor_id*"),
    CodeColumns(columns="ndc", system="NDC"),
]
_DEMOGRAPHICS = {"person_id", "birth_date", "birth_year", "death_date", "sex", "site"}


@dataclass(frozen=True)
class Mapping:
    columns: dict[Any, str] = field(default_factory=dict)
    codes: list[CodeColumns] = field(default_factory=list)


@dataclass(frozen=True)
class CodeColumn:
    column: str
    system: str | None
    doctor: str | None


@dataclass(frozen=True)
class Layout:
    header: list[str]
    columns: dict[str, str]  # standard name -> the file's
    codes: list[CodeColumn]

    @property
    def roles(self) -> list[str]:
        """A table can be several things at once, like claims that repeat the birth date."""
        has = set(self.columns)
        patient = "patient_id" in has
        fits = {
            "events": patient and "date" in has and bool(self.codes),
            "demographics": patient and bool(has & _DEMOGRAPHICS),
            "admissions": patient and {"admission_date", "discharge_date"} <= has,
            "enrolment": patient and "enrolment_start" in has,
            "providers": not patient and {"doctor_id", "specialty"} <= has and not self.codes,
            "dictionary": not patient and {"code", "description"} <= has and "date" not in has,
        }
        return [role for role, fit in fits.items() if fit]

    def lacks(self) -> list[str]:
        """What keeps this from being a table of events."""
        lacking = [name for name in ("patient_id", "date") if name not in self.columns]
        return lacking + ["code"] * (not self.codes)


def read_layout(table: InputTable, mapping: Mapping) -> Layout:
    mapped = {name: plain_name(column) for name, column in mapping.columns.items()}
    header = table.header({*CLAIMS_COLUMNS, *mapped.values(), *ALIASES})
    columns: dict[str, str] = {
        name: column
        for name in CLAIMS_COLUMNS
        for column in (name, mapped.get(name))
        if column in header and (column == mapped.get(name) or column not in mapped.values())
    }
    groups = mapping.codes or STANDARD_CODE_COLUMNS
    if "code" in mapped:
        groups = [CodeColumns(columns=mapped["code"], doctor=mapped.get("doctor_id")), *groups]
    codes: dict[str, CodeColumn] = {}
    for group in groups:
        doctors = _numbered(header, group.doctor) if group.doctor else {}
        for number, column in _numbered(header, group.columns).items():
            if column not in columns.values() or column == columns.get("code"):
                codes.setdefault(column, CodeColumn(column, group.system, doctors.get(number)))
    if "date" not in columns and "admission_date" in columns and codes:
        # An inpatient claim's codes are settled at discharge, and would leak if dated earlier.
        columns["date"] = columns.get("discharge_date", columns["admission_date"])
    return Layout(header, columns, list(codes.values()))


def refuse(table: InputTable, layout: Layout, mapping: Mapping) -> UserError:
    """Say which column is missing. No header cell is quoted unless we know it for a name."""
    name = layout.lacks()[0]
    if not any(layout.header):
        return UserError(f"{table.label} is empty.")
    if name in mapping.columns:
        return UserError(f"{table.label} has no column '{mapping.columns[name]}' (columns.{name}).")
    guess = guess_columns(layout.header).get(name, "YOUR_COLUMN")
    return UserError(
        f"{table.label} has no column '{name}'. Map it with --set columns.{name}={guess}, "
        "or let `me2vec init` propose a mapping."
    )


def matches(header: list[str], pattern: str) -> bool:
    return bool(_numbered(header, pattern))


def _numbered(header: list[str], pattern: str) -> dict[int, str]:
    """The columns that fit a pattern such as `dx*`, by the number that `*` stands for."""
    parts = [re.escape(part.strip("_")) for part in plain_name(pattern).split("*", 1)]
    regex = r"_?(\d+)_?".join(parts) if "*" in pattern else re.escape(plain_name(pattern))
    found = filter(None, (re.fullmatch(regex, column) for column in header))
    return {int(match[1]) if match.groups() else -1: match[0] for match in found}
