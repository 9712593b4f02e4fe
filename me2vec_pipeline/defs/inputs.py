"""What steps read from outside the graph: the input, a label table and the snapshot's date."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from me2vec_pipeline.config import Settings
from me2vec_pipeline.defs.graph import STEPS
from me2vec_pipeline.defs.snapshot import Inputs, Snapshot
from me2vec_pipeline.defs.step import External
from me2vec_pipeline.sources import ahead, records
from me2vec_pipeline.sources.reading import changes
from me2vec_pipeline.sources.reading.discovery import find_tables, unread
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.results import LATEST
from me2vec_pipeline.storage.store import digest

log = logging.getLogger(__name__)


@contextmanager
def _opened(tables: list[InputTable]) -> Iterator[list[InputTable]]:
    try:
        yield tables
    finally:
        changes.release(tables)


def _input_of(settings: Settings) -> list[InputTable]:
    return records.input_tables(settings, settings.input) if settings.input else []


def _cache(snapshot: Snapshot) -> Path:
    return snapshot.store.staging(snapshot.dataset, "records")


def new_files(snapshot: Snapshot) -> list[list[int]]:
    with _opened(_input_of(snapshot.settings)) as tables:
        return ahead.shards_of(tables, _cache(snapshot))


def read_files(snapshot: Snapshot, shard: list[int]) -> None:
    with _opened(_input_of(snapshot.settings)) as tables:
        ahead.read_shard(tables, shard, snapshot.settings, _cache(snapshot))


@contextmanager
def input_tables(snapshot: Snapshot, _: Inputs, compute: bool = True) -> Iterator[External]:
    """Without `compute`, the fingerprint is None where taking it would need reading."""
    with _opened(_input_of(snapshot.settings)) as tables:
        content = changes.fingerprint(tables, _cache(snapshot), compute)
        fingerprint = content and digest(content, records.keeps_time(snapshot.settings))
        if compute:
            _name_new_unread_files(snapshot, tables, fingerprint)
        yield External(fingerprint, {"tables": tables}, partial(changes.confirm_unchanged, tables))


def _name_new_unread_files(
    snapshot: Snapshot, tables: list[InputTable], fingerprint: object
) -> None:
    """A file that is not read changes no key, so records that are reused do not know of it."""
    if stored := snapshot.store.summary(snapshot.key(STEPS["records"], {}, fingerprint)):
        named = {entry["table"] for entry in stored["quality"]}
        for label, reason in unread(tables, besides=snapshot.settings.labels.file):
            if label not in named:
                log.warning("%s was not read: %s.", label, reason)


def input_state(settings: Settings) -> str:
    """Changes whenever the input is touched."""
    with _opened(_input_of(settings)) as tables:
        return changes.state(tables)


@contextmanager
def label_table(snapshot: Snapshot, _: Inputs) -> Iterator[External]:
    dated = {"is_dated": snapshot.partition != LATEST}  # then later labels were not known yet
    if not (file := snapshot.settings.labels.file):
        yield External(None, dated)
        return
    cache = snapshot.store.staging(snapshot.dataset, "labels")
    with _opened(find_tables(file)) as tables:
        confirm = partial(changes.confirm_unchanged, tables)
        yield External(digest(changes.fingerprint(tables, cache), dated), dated, confirm)


@contextmanager
def snapshot_date(snapshot: Snapshot, inputs: Inputs) -> Iterator[External]:
    as_of = snapshot.as_of(inputs["records"].summary)
    yield External(str(as_of), {"as_of": as_of})
