"""`me2vec init`: a commented config file for some input, with the mapping that can be proposed."""

import json
import re
from collections.abc import Mapping as AnyMapping
from typing import Any

from me2vec_pipeline.config import CodeColumns, Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.aliases import guess_codes, guess_columns
from me2vec_pipeline.sources.layouts import Mapping, read_layout
from me2vec_pipeline.sources.reading.discovery import find_tables
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.sources.records import source_module

_OUTCOMES = """
# An outcome to judge the vectors on. Without one, they are still built.
# [study]
# case_codes = ["C91.1"]         # an ICD code includes its children; end any other with * for a prefix
# risk_codes = ["D72", "R59"]    # what makes someone a control
# lookback_days = 365
# gap_days = 182
#
# [labels]
# file = "labels.csv"            # or your own: patient_id, prediction_time, label

# [reading]
# date_order = "dmy"             # only if 03/04/2014 could be either
"""


def propose_config(location: str, written_as: str) -> str:
    """The config's text, in which the input is `written_as`."""
    tables = find_tables(location)
    source = _recognise(tables, location)
    lines = [
        "# Run with: me2vec run --config <this file>",
        f'source = "{source}"',
        f"input = {_toml(written_as)}",
    ]
    if source == "claims":
        lines += ["", "# The mapping below is a proposal from the column names. Check it."]
        sections: dict[str, list[str]] = {}
        for table in tables:
            name = re.sub(r"[^a-z0-9]+", "_", table.name.lower()).strip("_") or "table"
            name += f"_{len(sections)}" * (name in sections)
            sections[name] = _section(name, table, only=len(tables) == 1)
        lines += [line for section in sections.values() for line in section]
    return "\n".join(lines) + "\n" + _OUTCOMES


def _recognise(tables: list[InputTable], location: str) -> str:
    marks = {
        "eicu": "patientunitstayid",
        "omop": "gender_concept_id",
        "synpuf": "desynpuf_id",
        "meds": "subject_id",
    }
    for source, column in marks.items():
        try:
            tables_read = source_module(source).select(
                tables, Settings.model_validate({"source": source, "input": location})
            )
        except UserError:
            continue
        header = {name for table in tables_read for name in table.header({column})}
        if column in header and (source != "meds" or {"time", "code"} <= header):
            return source
    return "claims"


def _section(name: str, table: InputTable, only: bool) -> list[str]:
    header = read_layout(table, Mapping()).header
    columns, codes = guess_columns(header), guess_codes(header)
    has_patient = "patient_id" in header or "patient_id" in columns
    if codes and not has_patient:  # a dictionary's one code column
        columns, codes = columns | {"code": codes[0].columns}, []
    elif codes and "code" in header:
        codes = [CodeColumns(columns="code"), *codes]
    layout = read_layout(table, Mapping(columns, codes))
    lines = [f"[tables.{name}]", f"path = {_toml(table.label)}"]
    lines += [f"columns.{standard} = {_toml(column)}" for standard, column in columns.items()]
    if codes:
        lines += [
            "codes = [",
            *(f"    {_toml(group.model_dump(exclude_none=True))}," for group in codes),
            "]",
        ]
    if layout.roles:
        return ["", f"# Read as: {', '.join(layout.roles)}", *lines]
    lines += [f'# columns.{standard} = ""' for standard in layout.lacks()]
    note = f"# To read this table, name its {' and '.join(layout.lacks())} column."
    return ["", note, *(line if only or line.startswith("#") else f"# {line}" for line in lines)]


def _toml(value: Any) -> str:
    if isinstance(value, AnyMapping):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)  # a JSON string is a TOML string
