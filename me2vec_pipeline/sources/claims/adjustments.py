"""Denied, reversed, voided and replaced claims."""

import re
from collections.abc import Collection

from me2vec_pipeline.sources.claims.aliases import stem
from me2vec_pipeline.sources.claims.layouts import FLAGS, STATUSES
from me2vec_pipeline.sources.claims.selection import TableGroup, having
from me2vec_pipeline.sources.reading.reader import Reader
from me2vec_pipeline.storage.sql import run_script, scalar

# The first match wins, here and among a row's columns.
_WORDS = {
    "denied": r"\b(den(y|ied|ial)|rej(ect|ected)?|dup(licate)?|superseded|replaced|entered.in.error)\b",
    "void": r"\b(void|cancel|delet)",
    "reversal": r"\b(revers|rev$|rvsl|back.?out)",
    "replacement": r"\b(replac|adjust|adj$|correct|resubmi)",
}
_LETTERS = {"d": "denied", "v": "void", "r": "reversal"}
_CODES = {
    "claim_status": _LETTERS | {"4": "denied", "22": "reversal"},  # X12 835
    "line_status": _LETTERS,
    "adjustment_type": _LETTERS
    | dict.fromkeys(("a", "y", "yes", "true", "7"), "replacement")
    | {"8": "void", "b2": "reversal"},  # B2 is NCPDP's
    "frequency_code": {"7": "replacement", "8": "void"},  # X12 837
}
# CMS numbers adjustments from 0, so its 1 cancels, where the 1 of a frequency code is an original.
_FROM_ZERO = {"1": "reversal", "2": "replacement", "4": "replacement"}
_CODES_OF_COLUMN = {
    "carr_clm_pmt_dnl_cd": {"0": "denied"},
    "final_action": {"n": "denied"},
    "clm_adjsmt_type_cd": _FROM_ZERO,
    "adjstmt_ind": _FROM_ZERO,
    "adjustment_flag": dict.fromkeys(("1", "y", "yes", "true"), "replacement"),
    "status": {},  # its letters may be about the patient
}
_OF_ONE_LINE = {"denied": "denied", "void": "line_reversal", "reversal": "line_reversal"}
_FLAG_ACTIONS = {"denied": "denied", "voided": "void", "reversed": "reversal"}
_SIGNS = STATUSES | FLAGS | {"original_claim_id", "claim_version", "paid_amount", "quantity"}


def action_of(name: str, column: str, cell: str, cells: Collection[str]) -> str | None:
    """What a cell of the standard column `name` does to its claim. `cells` are all the column's."""
    action = _meaning(name, column, cell, cells)
    return _OF_ONE_LINE.get(action or "") if name == "line_status" else action


def _meaning(name: str, column: str, cell: str, cells: Collection[str]) -> str | None:
    text = cell.lower().replace("_", " ")
    if name == "bill_type":
        return _CODES["frequency_code"].get(text[-1]) if len(text) in (3, 4) else None
    codes = _CODES[name] | (_FROM_ZERO if name == "adjustment_type" and "0" in cells else {})
    if action := _CODES_OF_COLUMN.get(column, codes).get(text.lstrip("0") or "0"):
        return action
    if re.match(r"(not?|non|un)\b|partial", text):
        return None
    return next((action for action, words in _WORDS.items() if re.search(words, text)), None)


def apply_adjustments(reader: Reader, groups: list[TableGroup]) -> None:
    """Leave in each group's view the rows that ever stood, and count those that no longer do."""
    claims = having(groups, "events", "admissions", "adjustments")
    signed = [group for group in claims if group.layout.has_any(_SIGNS)]
    if not signed:
        return
    # Monthly files of one kind are one ledger, even if only some of them have a status column.
    ledgers = {_ledger(group) for group in signed}
    entries = [_entries(reader, group) for group in claims if _ledger(group) in ledgers]
    reader.union("claims_entries", entries)
    run_script(reader.db, "sources/claims/actions")
    if not scalar(reader.db, "SELECT EXISTS (FROM claims_adjusting)"):
        return
    run_script(reader.db, "sources/claims/adjustments")
    for group in claims:
        judged = f"{group.view}_judged"
        reader.db.execute(
            f"""CREATE VIEW {judged} AS FROM judged_rows('{group.view}');
                CREATE VIEW {group.view}_standing AS
                SELECT * EXCLUDE (fate) FROM {judged}
                WHERE fate IS NULL OR withdrawn_at > arrival(care_date, known_at)"""
        )
        for fate, count, first in reader.db.execute(
            f"""SELECT fate, count(*), min(input_row) FROM {judged}
                WHERE fate IS NOT NULL GROUP BY fate ORDER BY fate"""
        ).fetchall():
            group.note(reader, fate, count, first)
        group.view += "_standing"


def _ledger(group: TableGroup) -> tuple[str, ...]:
    """A claim's header and its lines have different code columns, and are judged apart."""
    return tuple(sorted({stem(code.column) for code in group.layout.codes}))


def _entries(reader: Reader, group: TableGroup) -> str:
    layout, view = group.layout, group.view
    tests: dict[str, list[str]] = {action: ["false"] for action in (*_WORDS, "line_reversal")}
    for flag, action in _FLAG_ACTIONS.items():
        tests[action].append(f"{flag} = 1")
    for name in sorted(STATUSES & set(layout.columns)):
        found = reader.db.execute(f"SELECT DISTINCT {name} FROM {view} WHERE {name} NOTNULL")
        cells = {cell for (cell,) in found.fetchall()}
        actions = {cell: action_of(name, layout.columns[name], cell, cells) for cell in cells}
        for action in filter(None, set(actions.values())):
            meaning = [cell for cell in cells if actions[cell] == action]
            reader.db.execute(f"SET VARIABLE {view}_{name}_{action} = ?", [meaning])
            tests[action].append(f"list_contains(getvariable('{view}_{name}_{action}'), {name})")
    cases = " ".join(f"WHEN {' OR '.join(tests[action])} THEN '{action}'" for action in tests)
    lines = sorted(range(len(layout.codes)), key=lambda line: layout.codes[line].column)
    codes = ", ".join(f"code_{line}" for line in lines) or "NULL"
    reader.db.execute(f"SET VARIABLE {view}_ledger = ?", [",".join(_ledger(group))])
    return f"""SELECT input_row, patient_id, care_date, known_at, original_claim_id, claim_version,
                      CASE WHEN claim_key(claim_id) IS NOT NULL THEN claim_id END AS claim_id,
                      hash(concat_ws('|', {codes})) AS codes, getvariable('{view}_ledger') AS ledger,
                      CASE WHEN quantity < 0 AND coalesce(paid_amount, 0) = 0 THEN quantity
                           ELSE coalesce(paid_amount, quantity) END AS amount,
                      CASE {cases} END AS stated
               FROM {view} WHERE patient_id IS NOT NULL"""
