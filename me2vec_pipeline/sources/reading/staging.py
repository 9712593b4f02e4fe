"""The reader under its former names, until its callers have moved."""

from typing import Any

from me2vec_pipeline.sources.reading.reader import Field, Kind, Reader

__all__ = ["Field", "Kind", "Stager"]


class Stager(Reader):
    def stage(self, view: str, tables: Any, fields: Any) -> None:
        Reader.read(self, view, tables, fields)

    def read(self, name: str, table: Any, header: Any, fields: Any) -> str:  # type: ignore
        Reader.read(self, name, [table], fields)
        return f"FROM {name}"
