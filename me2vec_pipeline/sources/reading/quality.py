"""The account of an input's rows, and when too many of them are bad to go on."""

from collections.abc import Sequence
from typing import Any

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.reading.cleaning import Account
from me2vec_pipeline.sources.reading.tables import InputTable

Note = dict[str, Any]
Accounts = Sequence[tuple[InputTable, Account]]

MAX_BLANK_SHARE = 0.5
_STRAY_ROWS = 10  # so few do not condemn one small file among many
_MOST_FILES_LISTED = 12


def judge(accounts: Accounts, max_unreadable_share: float | None) -> list[Note]:
    """Notes on tables of one layout. Without a share, a single unreadable cell stops the run."""
    for problem, share in {"unreadable": max_unreadable_share, "blank": MAX_BLANK_SHARE}.items():
        for entry in accounts:
            bad, total = _bad_rows([entry], problem)
            if bad > _STRAY_ROWS or bad == total:
                _refuse_above(share, [entry], problem)
        _refuse_above(share, accounts, problem)
    groups = [accounts] if len(accounts) > _MOST_FILES_LISTED else [[entry] for entry in accounts]
    return [note for group in groups for note in _notes(group)]


def name_of(tables: Sequence[InputTable]) -> str:
    return tables[0].label + f" and {len(tables) - 1:,} more like it" * (len(tables) > 1)


def _bad_rows(accounts: Accounts, problem: str) -> tuple[int, int]:
    """The rows with that problem, and all that are not empty."""
    findings = [found for _, account in accounts for found in account.findings.values()]
    empty = sum(found.rows for found in findings if found.problem == "empty")
    bad = sum(found.rows for found in findings if found.problem == problem)
    return bad, sum(account.rows for _, account in accounts) - empty


def _refuse_above(share: float | None, accounts: Accounts, problem: str) -> None:
    bad, total = _bad_rows(accounts, problem)
    if min(bad, total) <= (share or 0) * total:
        return
    label, text, found = next(
        (table.label, text, found)
        for table, account in accounts
        for text, found in account.findings.items()
        if found.problem == problem
    )
    can_allow = problem == "unreadable" and share is not None
    remedy = ", or raise reading.max_unreadable_share to leave them out" if can_allow else ""
    raise UserError(
        f"{label}, {found.place}: {text}. {min(bad, total):,} of {total:,} rows cannot be used. "
        f"Mend them{remedy}."
    )


def _notes(accounts: Accounts) -> list[Note]:
    several = len(accounts) > 1
    name = name_of([table for table, _ in accounts])
    notes: dict[str, Note] = {
        "read": {"rows": sum(account.rows for _, account in accounts), "place": ""}
    }
    for table, account in accounts:
        for text, found in sorted(account.findings.items(), key=lambda f: f[0] != "empty"):
            place = ", ".join(filter(None, [table.label * several, found.place]))
            notes.setdefault(text, {"rows": 0, "place": place})["rows"] += found.rows
    return [{"table": name, "finding": text} | note for text, note in notes.items()]
