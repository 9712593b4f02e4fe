"""Checking tables against their contract. Violations are counted, never quoted."""

from collections.abc import Mapping

from me2vec_pipeline.schema import RECORDS, SAMPLES, Table
from me2vec_pipeline.storage.sql import Database, run_script, scalar


def check_records(db: Database) -> dict[str, int]:
    """Each rule of the `record_*` tables, with the number of rows that break it."""
    return _check(db, RECORDS, "record_")


def check_samples(db: Database) -> dict[str, int]:
    return _check(db, {"samples": SAMPLES}, "") | dict(run_script(db, "checks/samples").fetchall())


def _check(db: Database, tables: Mapping[str, Table], prefix: str) -> dict[str, int]:
    broken = {}
    for name, table in tables.items():
        view = prefix + name
        types = {row[0]: row[1] for row in db.execute(f"DESCRIBE {view}").fetchall()}
        wrong = sum(types.get(column) != kind for column, kind in table.columns.items())
        broken[f"{name} has its columns and types"] = wrong
        if wrong:
            continue
        nulls = " OR ".join(f'"{c}" IS NULL' for c in table.columns if c not in table.optional)
        queries = {f"{name} has its required values": f"SELECT count(*) FROM {view} WHERE {nulls}"}
        if key := ", ".join(table.key):
            queries[f"{name} has one row for each {key}"] = (
                f"SELECT count(*) - count(DISTINCT ({key})) FROM {view}"
            )
        for column, other in table.references.items():
            queries[f"each {column} of {name} is in {other}"] = (
                f"SELECT count(*) FROM {view} ANTI JOIN {prefix}{other} USING ({column})"
            )
        broken |= {rule: scalar(db, query) for rule, query in queries.items()}
    return broken
