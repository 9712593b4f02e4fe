"""Files and databases to the records: one module a source, with its logic in `sql/sources/`."""

from me2vec_pipeline.source_types import SOURCES

__all__ = ["SOURCES"]
