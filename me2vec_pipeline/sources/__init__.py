"""Files and databases to the records: one module a source, with its logic in `sql/sources/`."""
