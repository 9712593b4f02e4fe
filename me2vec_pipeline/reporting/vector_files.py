"""Vectors as files: Parquet, word2vec text, TensorBoard projector files and CSV."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

_ROWS_A_BLOCK = 20_000


def with_embeddings(
    table: pd.DataFrame, vectors: np.ndarray, missing: np.ndarray | None = None
) -> pa.Table:
    """The table with a last column `embedding`, a list of float32 that is null where `missing`."""
    kept = vectors if missing is None else vectors[~missing]
    sizes = np.full(len(vectors), vectors.shape[1]) * (True if missing is None else ~missing)
    embedding = pa.ListArray.from_arrays(
        pa.array(np.concatenate([[0], np.cumsum(sizes)]), pa.int32()),
        pa.array(kept.astype(np.float32, copy=False).ravel()),
        mask=None if missing is None else pa.array(missing),
    )
    columns = pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata()
    plain = [
        f.with_type(pa.string()) if f.type in (pa.large_string(), pa.null()) else f
        for f in columns.schema
    ]
    return columns.cast(pa.schema(plain)).append_column("embedding", embedding)


def parquet_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    # Dictionaries and compression gain nothing on floats, and take most of the time.
    others = [name for name in schema.names if name != "embedding"]
    return pq.ParquetWriter(
        path, schema, use_dictionary=others, compression=dict.fromkeys(others, "snappy")
    )


def write_parquet(path: Path, table: pa.Table) -> None:
    with parquet_writer(path, table.schema) as writer:
        writer.write_table(table, row_group_size=100_000)


def write_word2vec(path: Path, ids: pd.Series, vectors: np.ndarray) -> None:
    """The format splits on spaces, so white space and % in an id are percent-encoded."""
    keys = [
        re.sub(r"[\s%]", lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), key)
        for key in ids
    ]
    from gensim.models import KeyedVectors

    keyed = KeyedVectors(vectors.shape[1])
    keyed.add_vectors(keys, vectors)
    keyed.save_word2vec_format(str(path))


def write_projector(folder: Path, levels: dict[str, tuple[pd.DataFrame, np.ndarray]]) -> None:
    folder.mkdir()
    for name, (table, vectors) in levels.items():
        np.savetxt(folder / f"{name}_vectors.tsv", vectors, "%.7g", "\t")
        text = _inert(table).replace(r"\s+", " ", regex=True)
        text.to_csv(folder / f"{name}_metadata.tsv", sep="\t", index=False, quoting=csv.QUOTE_NONE)
    entries = (
        f'embeddings {{\n  tensor_name: "{name}"\n  tensor_path: "{name}_vectors.tsv"\n'
        f'  metadata_path: "{name}_metadata.tsv"\n}}\n'
        for name, (table, _) in levels.items()
        if len(table)
    )
    (folder / "projector_config.pbtxt").write_text("".join(entries))


def write_csv(path: Path, table: pd.DataFrame, vectors: np.ndarray | None = None) -> None:
    text = _inert(table).reset_index(drop=True)
    if vectors is not None:
        text = text.join(pd.DataFrame(vectors).add_prefix("v"))
    text.to_csv(path, index=False, float_format="%.7g", chunksize=_ROWS_A_BLOCK)


def _inert(table: pd.DataFrame) -> pd.DataFrame:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return table.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)
