"""From a claims table's rows to events: one for each code."""

import re

from me2vec_pipeline.sources.claims import pcornet
from me2vec_pipeline.sources.claims.layouts import IDS, OF_A_STAY, CodeColumn, Layout
from me2vec_pipeline.sources.claims.selection import TableGroup
from me2vec_pipeline.sources.reading.reader import Reader
from me2vec_pipeline.storage.sql import run_script, scalar
from me2vec_pipeline.terminology.systems import ICD9PROC, ICD10PCS, PX, canonical_system

# A quick test for a separator or a flag, which the cells of most tables all fail.
ODD_CODE = r"[\s,;|/+^~&\[{(]|^[A-Z]\d\d[\d.*!†-]*[LRB]?[AGVZ][LRB]?$"


def events_query(reader: Reader, group: TableGroup) -> str:
    """A query with the columns of `source_events`."""
    view, codes = group.view, group.layout.codes
    cells = {
        "code": [f"code_{line}" for line in range(len(codes))],
        "doctor": [f"doctor_{n}" if c.doctor else "NULL::VARCHAR" for n, c in enumerate(codes)],
        "version": [_version(line, code) for line, code in enumerate(codes)],
        "certainty": [
            f"certainty_{n}" if c.status else "NULL::VARCHAR" for n, c in enumerate(codes)
        ],
        "number": [str(line) for line in range(len(codes))],
    }
    is_wide = len(codes) > 1
    spread = ", ".join(
        f"unnest([{', '.join(values)}]) AS line_{name}"
        if len(set(values)) > 1
        else f"{values[0]} AS line_{name}"
        for name, values in cells.items()
    )
    reader.db.execute(f"SET VARIABLE {view}_systems = ?::VARCHAR[]", [[c.system for c in codes]])
    system = f"getvariable('{view}_systems')[{'line_number + 1' if is_wide else 1}]"
    # Without an id, a wide row is a line of the claim with those dates and that doctor.
    unnamed = "hash(care_date, stay_start, bill_end, doctor_id)" if is_wide else "NULL"
    claim = f"coalesce(claim_key(claim_id), claim_key(encounter_id), {unnamed})"
    headed = [
        n for n, c in enumerate(codes) if canonical_system(c.system) in (PX, ICD9PROC, ICD10PCS)
    ]
    is_of_lines = is_wide or any(re.match("rev(enue)?_", name) for name in group.layout.header)
    of_header = f"line_number IN {tuple(headed)}" if is_of_lines and headed else "false"
    reader.db.execute(
        f"""CREATE VIEW {view}_lines AS
            SELECT *, coalesce({_pcornet_system(group.layout)}, {system}, code_system) AS line_system,
                   {of_header} AS is_header_procedure
            FROM (SELECT *, {claim} AS claim, {spread} FROM {view})
            WHERE line_code IS NOT NULL AND care_date IS NOT NULL AND patient_id IS NOT NULL"""
    )
    lines = _with_plain_codes(reader, view, group.cells, cells["code"])
    may_wait = group.may_be_in_stays or group.layout.has_any(OF_A_STAY | {"through_date"})
    query = f"FROM claim_events('{lines}', {may_wait})"
    if not is_wide and lines == f"{view}_lines":
        return query
    # Most cells of a wide table are blank, and later steps scan its events several times.
    reader.db.execute(f"CREATE TABLE {view}_events AS {query}")
    return f"FROM {view}_events"


def _with_plain_codes(reader: Reader, view: str, cells: str, codes: list[str]) -> str:
    """The view of the lines, with one code in each and no flag after it."""
    lines, odd = (
        f"{view}_lines",
        " OR ".join(f"regexp_matches({code}, '{ODD_CODE}')" for code in codes),
    )
    if not scalar(reader.db, f"SELECT EXISTS (FROM {cells} WHERE {odd})"):
        return lines
    run_script(reader.db, "sources/claims/codes")
    reader.db.execute(f"CREATE TABLE {view}_lists AS FROM listed_codes('{lines}')")
    if scalar(reader.db, f"SELECT EXISTS (FROM {view}_lists)"):
        reader.db.execute(
            f"CREATE VIEW {view}_split AS FROM split_lines('{lines}', '{view}_lists')"
        )
        lines = f"{view}_split"
    flagged, are_usual = reader.db.execute(f"FROM certainty_flags('{lines}')").fetchall()[0]
    if flagged:
        reader.db.execute(
            f"CREATE VIEW {view}_bare AS FROM unflagged_lines('{lines}', {are_usual})"
        )
        lines = f"{view}_bare"
    return lines


def _pcornet_system(layout: Layout) -> str:
    if pcornet.TYPE_COLUMNS.isdisjoint(
        [layout.columns.get("code_version"), layout.codes[0].version]
    ):
        return "NULL"
    cases = (f"WHEN '{cell}' THEN '{system}'" for cell, system in pcornet.CODE_SYSTEMS.items())
    return f"CASE line_version {' '.join(cases)} END"


def _version(line: int, code: CodeColumn) -> str:
    """Beside `dx1`, a `code_system` column can only be giving the ICD version."""
    if code.system not in (None, "DX", "PX"):
        return "NULL::VARCHAR"
    cells = [f"version_{line}"] * bool(code.version) + ["code_version"]
    return f"coalesce({', '.join(cells + ['code_system'] * bool(code.system))})"


def count_unusable(reader: Reader, group: TableGroup) -> None:
    codes = [f"code_{line}" for line in range(len(group.layout.codes))]
    found = reader.db.execute(
        f"""SELECT CASE WHEN coalesce({", ".join(codes)}) IS NULL THEN 'no code'
                        WHEN care_date IS NULL OR patient_id IS NULL THEN 'no date' END AS problem,
                   count(*), min(input_row)
            FROM {group.view} WHERE problem IS NOT NULL AND withdrawn_at IS NULL
            GROUP BY problem ORDER BY problem"""
    ).fetchall()
    for problem, count, first in found:
        if problem == "no date" and group.layout.has_any(IDS):
            problem = "no date, and no encounter that gives one"
        group.note(reader, problem, count, first)
