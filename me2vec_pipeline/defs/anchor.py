"""The anchor: the earlier snapshot whose axes a snapshot takes.

Dagster can make one partition wait for another only where partitions are calendar windows, and
ours are dynamic. So each partition has an `anchor` asset, which holds the anchor date's three
stages. They come from the same declarations under the same keys, so they are fitted once for all
partitions, in whatever order a backfill runs.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from itertools import accumulate
from pathlib import Path

from me2vec_pipeline.config import Settings
from me2vec_pipeline.defs.graph import STAGES, STEPS
from me2vec_pipeline.defs.snapshot import Inputs, Snapshot
from me2vec_pipeline.defs.step import External
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.storage.results import LATEST
from me2vec_pipeline.storage.store import Output, Summary

ANCHOR_EVENTS = 5000


def anchor_date(snapshot: Snapshot, records: Summary) -> date | None:
    """None for a snapshot that keeps its own axes."""
    anchor = snapshot.settings.anchor
    if anchor is None and snapshot.partition != LATEST:
        known = accumulate(events for _, events, _ in records["months"])
        months = zip(records["months"], known, strict=True)
        enough = next((month[0] for month, total in months if total >= ANCHOR_EVENTS), "never")
        anchor = next(
            (end for end in snapshot.complete_periods(records) if str(end) > enough), None
        )
    return anchor if anchor and anchor < snapshot.as_of(records) else None


@contextmanager
def anchor_snapshot(snapshot: Snapshot, inputs: Inputs) -> Iterator[External]:
    day = anchor_date(snapshot, inputs["records"].summary)

    def fit() -> dict[str, Output]:
        made = dict(inputs)
        for step in map(STEPS.__getitem__, STAGES):
            upstream = {name: made[name] for name in step.upstream}
            made[step.name] = snapshot.at(str(day)).build(step, upstream)
        return {name: made[name] for name in STAGES}

    recipes = [snapshot.recipe(STEPS[name]) for name in STAGES]
    yield External(day and [str(day), recipes], {"day": day, "fit": fit})


def gather_stages(
    folder: Path,
    settings: Settings,
    records: Output,
    day: date | None,
    fit: Callable[[], dict[str, Output]],
) -> Summary:
    own_axes = {"anchor": None, "content": None}
    if day is None:
        return own_axes | {"axes": "Its own, since no earlier snapshot is its anchor."}
    try:
        stages = fit()
    except NotEnoughData:
        return own_axes | {"note": f"There is too little data as of the anchor date, {day}."}
    for name, output in stages.items():
        output.link_into(folder / name)
    return {
        "anchor": day,
        "axes": f"Those of the snapshot of {day}.",
        "content": [day, *(output.content for output in stages.values())],
    }
