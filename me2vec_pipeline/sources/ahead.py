"""Reading an input's files ahead, in shards that workers share.

A shard leaves its files' checksums and cleaned rows in the cache, where the step that makes the
records finds them. That step reads whatever is missing or has changed since.
"""

from contextlib import suppress
from pathlib import Path

import numpy as np

from me2vec_pipeline.config import Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources import records
from me2vec_pipeline.sources.reading import changes
from me2vec_pipeline.sources.reading.staging import Staging, packs
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.drafts import scratch_folder

_MOST_SHARDS = 128  # each lists the whole input again


def shards_of(tables: list[InputTable], cache: Path) -> list[list[int]]:
    """The new and changed files, by their positions, since a file's name may be a patient's."""
    position = {table: number for number, table in enumerate(tables)}
    found = [
        [position[table] for table in pack] for pack in packs(changes.new_files(tables, cache))
    ]
    runs = np.array_split(range(len(found)), _MOST_SHARDS)
    return [[number for pack in run for number in found[pack]] for run in runs if len(run)]


def read_shard(tables: list[InputTable], shard: list[int], settings: Settings, cache: Path) -> None:
    ours = [tables[number] for number in shard if number < len(tables)]
    # Only the step that sees the whole input can tell whether a fault stops the run.
    with suppress(UserError), scratch_folder(cache) as scratch:
        readings = records.source_module(settings.source).readings(tables, settings)
        changes.note_checksums(ours, cache)
        for alike, fields in readings.values():
            staging = Staging(fields, settings.reading, records.keeps_time(settings), scratch)
            staging.stage([table for table in alike if table.cache], are_all=False)
