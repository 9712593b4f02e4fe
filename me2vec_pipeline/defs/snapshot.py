"""One dataset as of one date: the rule that gives each step's key, and building under that key."""

from calendar import monthrange
from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from itertools import product
from pathlib import Path

from me2vec_pipeline.config import Settings, Values, flatten, resolve
from me2vec_pipeline.defs.graph import STEPS
from me2vec_pipeline.defs.step import External, Step, load
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.numerics.threads import one_thread, side_by_side
from me2vec_pipeline.reporting.doubts import masked_sentence
from me2vec_pipeline.source_types import SOURCES
from me2vec_pipeline.sources.reading.quality import refusal, stopping
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import LATEST
from me2vec_pipeline.storage.store import FOR_SHARDS, Output, Store, Summary, digest

Inputs = Mapping[str, Output]
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_PREPARED = ".prepared"
_SHARD_EVENTS = 10_000_000  # the work on a shard takes the memory of a fit on this many


@dataclass(frozen=True)
class Snapshot:
    home: Home
    dataset: str
    values: Values
    partition: str = LATEST

    @cached_property
    def settings(self) -> Settings:
        return resolve(self.values)

    @property
    def store(self) -> Store:
        return Store(self.home)

    def as_of(self, records: Summary) -> date:
        try:
            return date.fromisoformat(
                records["last_known"] if self.partition == LATEST else self.partition
            )
        except ValueError:
            raise UserError(
                f"A partition is '{LATEST}' or a date, not '{self.partition}'."
            ) from None

    def complete_periods(self, records: Summary) -> list[date]:
        """The dates of the regular snapshots: the last days of months, quarters or years."""
        first, last = (date.fromisoformat(records[end]) for end in ("first_known", "last_known"))
        step = SOURCES[self.settings.source].period_months or _MONTHS[self.settings.period]
        months = product(range(first.year, last.year + 1), range(step, 13, step))
        ends = (date(*month, monthrange(*month)[1]) for month in months)
        return [end for end in ends if first <= end <= last]

    def wants(self, step: Step) -> bool:
        return step.wanted(self.settings, self.partition)

    def recipe(self, step: Step) -> str:
        """All of a key but its inputs: the step's resolved settings, and the code that it uses."""
        return digest(step.chosen(self.settings), dict(step.arguments), step.code_version)

    def key(self, step: Step, inputs: Inputs, external: object = None) -> str:
        return f"{step.name}-{digest(self.recipe(step), _versions(step, inputs), external)}"

    def build(self, step: Step, inputs: Inputs) -> Output:
        """The step's output, from the store if it is there."""
        prepared, shards = self.prepare(step, inputs)
        if not shards:
            return prepared
        work = partial(self.build_shard, step, inputs, prepared)
        return self._join(prepared, side_by_side(work, shards, _SHARD_EVENTS))

    @one_thread()  # no bit may depend on what else runs, and the turn comes before a store's lock
    def prepare(self, step: Step, inputs: Inputs) -> tuple[Output, range]:
        """What the step has made before its shards, and the shards that are left to do."""
        has_shards, (step, inputs) = bool(step.per_shard), _original(step, inputs)
        with self.reading(step, inputs) as external:
            key = self.key(step, inputs, external.fingerprint)
            if has_shards and (finished := self.store.open(key)):
                return finished, range(0)

            def fill(folder: Path) -> Summary:
                given = {**inputs, **step.arguments, **external.arguments}
                summary = self._call(step.function, folder, given)
                external.confirm()
                lineage = {
                    "recipe": self.recipe(step),
                    "settings": step.chosen(self.settings),
                    "upstream": _versions(step, inputs),
                    "external": external.fingerprint,
                }
                return summary | {"lineage": lineage}

            first = self.store.ensure(key + _PREPARED * bool(step.per_shard), fill, _label(step))
        return first, range(inputs.get("cohort", first).summary["shards"] if has_shards else 0)

    def reading(self, step: Step, inputs: Inputs, **how: bool) -> AbstractContextManager[External]:
        if not step.external:
            return nullcontext(External(None))
        return load(step.external)(self, inputs, **how)

    @property
    def label_fingerprint(self) -> object:
        with self.reading(STEPS["samples"], {}) as labels:
            return labels.fingerprint

    @one_thread()
    def build_shard(self, step: Step, inputs: Inputs, prepared: Output, shard: int) -> Output:
        function = step.per_shard
        assert function
        given = {**_original(step, inputs)[1], "shard": shard, "prepared": prepared}
        key = f"{prepared.key.removesuffix(_PREPARED)}.{shard}"
        return self.store.ensure(key, lambda folder: self._call(function, folder, given))

    def _call(self, function: str, folder: Path, given: Mapping[str, object]) -> Summary:
        work = load(function)
        with one_thread():  # again, for the libraries that this has brought in
            return work(folder, self.settings, **given)

    def _join(self, prepared: Output, shards: list[Output]) -> Output:
        def fill(folder: Path) -> Summary:
            summary: Summary = {}
            counts: Counter[str] = Counter()
            for part in (prepared, *shards):
                part.link_into(folder)
                counts.update(part.summary.get("counts", {}))
                summary = part.summary | summary
            seconds = sum(part.summary["seconds"] for part in (prepared, *shards))
            return summary | {"counts": counts, "seconds": seconds}

        joined = self.store.ensure(prepared.key.removesuffix(_PREPARED), fill)
        if (prepared.folder / FOR_SHARDS).exists():
            self.store.discard(prepared)
        return joined

    def wrong_input(self, records: Summary, is_made: bool = True) -> str | None:
        """Why these records would make this snapshot wrong, or unless it `is_made`, every one."""
        if not (doubts := records.get("doubts")):
            return None
        found = stopping(doubts, self.settings, self.as_of(records) if is_made else None)
        return (
            refusal(found, self.settings.input_quality.accept, masked_sentence) if found else None
        )

    def refuse_misfits(self, inputs: Inputs) -> None:
        """Assets can be materialized alone, so those upstream may be of other settings or data."""
        for name, output in inputs.items():
            if broken := broken_contract(output.summary) or self.wrong_input(output.summary):
                raise UserError(broken)
            again = "Materialize it again, with the assets that follow it."
            if not (lineage := output.summary.get("lineage")):
                raise UserError(f"'{name}' was made by an earlier release. {again}")
            then, now = flatten(lineage["settings"]), flatten(STEPS[name].chosen(self.settings))
            if other := [key for key in now if then.get(key, now[key]) != now[key]]:
                raise UserError(f"'{name}' was made with another value of {other[0]}. {again}")
            for parent in inputs.keys() & STEPS[name].upstream:
                version = lineage["upstream"].get(STEPS[parent].repeats or parent)
                if version and version not in (inputs[parent].key, inputs[parent].content):
                    raise UserError(f"'{name}' was made from other '{parent}'. {again}")


def _original(step: Step, inputs: Inputs) -> tuple[Step, Inputs]:
    """The step that this one repeats, if any, with the inputs under the names that it knows."""
    if not step.repeats:
        return step, inputs
    theirs = {STEPS[name].repeats or name: output for name, output in inputs.items()}
    return replace(STEPS[step.repeats], external=step.external), theirs


def _label(step: Step) -> str:
    return "checking " * bool(step.checks_on) + step.name.replace("_", " ")


def _versions(step: Step, inputs: Inputs) -> dict[str, str]:
    return {name: o.content if step.by_content else o.key for name, o in inputs.items()}


def broken_contract(summary: Summary) -> str | None:
    broken = " ".join(
        f"Not true of {count:,} rows: {rule}."
        for rule, count in summary.get("contract", {}).items()
        if count
    )
    return f"The data breaks its contract. {broken}" if broken else None
