"""From a database's URL to its tables."""

from collections.abc import Mapping

from me2vec_pipeline.config.secrets import reveal
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.reading.postgres import Postgres
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.sources.reading.warehouse import Warehouse, WarehouseTable


def warehouse_tables(
    location: str, queries: Mapping[str, str]
) -> tuple[list[InputTable], dict[str, str]]:
    """The schema's tables and views with `queries` in their places, and those closed to us."""
    url = reveal(location)
    warehouse = (Postgres if url.get_backend_name() in ("postgres", "postgresql") else Warehouse)(
        url
    )
    replaced = {name.lower() for name in queries}
    names = {name: ok for name, ok in warehouse.names().items() if name.lower() not in replaced}
    tables: list[InputTable] = [
        *(WarehouseTable(warehouse, name) for name, may_read in names.items() if may_read),
        *(WarehouseTable(warehouse, name, query) for name, query in queries.items()),
    ]
    if not tables:
        raise UserError(
            f"{warehouse.address} has no table that this user may read. Name the schema at the end "
            "of the URL, as in ?schema=cdm."
        )
    return tables, {name: "this user may not read it" for name, ok in names.items() if not ok}
