"""Finding rows that contradict an earlier row with the same key."""

from collections.abc import Iterable
from dataclasses import dataclass

from me2vec_pipeline.sources.reading.reader import Reader


@dataclass(frozen=True)
class Conflict:
    rows: int
    """How many rows contradict an earlier one. The other fields are about the first."""
    column: str
    place: str
    earlier_place: str


def find_conflict(reader: Reader, view: str, key: str, columns: Iterable[str]) -> Conflict | None:
    """A blank cell contradicts nothing."""
    cells = ", ".join(f'"{column}"::VARCHAR AS "{column}"' for column in columns if column != key)
    found = reader.db.execute(
        f"""WITH repeated AS (
                SELECT {key}, input_row, {cells} FROM {view}
                WHERE {key} IN (SELECT {key} FROM {view} GROUP BY {key} HAVING count(*) > 1)
            ), compared AS (
                SELECT input_row, name, cell, first(cell) OVER earlier AS first_cell,
                       first(input_row) OVER earlier AS first_row
                FROM repeated UNPIVOT (cell FOR name IN (COLUMNS(* EXCLUDE ({key}, input_row))))
                WINDOW earlier AS (PARTITION BY {key}, name ORDER BY input_row)
            )
            SELECT count(DISTINCT input_row) OVER (), name, input_row, first_row
            FROM compared WHERE cell != first_cell ORDER BY input_row, name LIMIT 1"""
    ).fetchall()
    if not found:
        return None
    rows, column, row, earlier_row = found[0]
    return Conflict(rows, column, reader.locate(row), reader.locate(earlier_row))
