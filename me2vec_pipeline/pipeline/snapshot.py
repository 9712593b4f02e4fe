"""One dataset as of one date: which step depends on what.

Asking for a step builds whatever it needs that the store lacks. Each key holds the keys of its
inputs, so a step can never combine results of different data or settings.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from me2vec_pipeline.cohorts.periods import period_ends
from me2vec_pipeline.config import ModelSettings, Settings
from me2vec_pipeline.errors import NotEnoughData, UserError
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import LATEST
from me2vec_pipeline.storage.store import Output, Store, code_version, digest

if TYPE_CHECKING:
    from types import ModuleType

    import pandas as pd

    from me2vec_pipeline.embedding.journeys import Journeys
    from me2vec_pipeline.embedding.model import Model

DATA_CODE = ("sources", "cohorts", "sql")
MODEL_CODE = ("embedding",)
ANCHOR_EVENTS = 5000
Summary = dict[str, Any]


def _model_steps() -> "ModuleType":
    """Imported only when there is something to build, so that a rerun starts fast."""
    from me2vec_pipeline.pipeline import model_steps

    return model_steps


class Snapshot:
    def __init__(
        self, home: Home, dataset: str, settings: Settings, partition: str = LATEST
    ) -> None:
        self.home, self.dataset, self.settings, self.partition = (
            home.create(),
            dataset,
            settings,
            partition,
        )
        self.store = Store(home)

    @property
    def identity(self) -> dict[str, Any]:
        """How every manifest begins."""
        return {
            "dataset": self.dataset,
            "partition": self.partition,
            "as_of": self.as_of,
            "source": self.settings.source,
            "settings": self.settings.model_dump(mode="json"),
        }

    def at(self, partition: str) -> "Snapshot":
        """Another partition of the very same records."""
        other = Snapshot(self.home, self.dataset, self.settings, partition)
        other.records = self.records
        return other

    def step(self, name: str, inputs: Any, build: Callable[[Path], Summary]) -> Output:
        return self.store.ensure(self.key(name, inputs), build)

    def key(self, name: str, inputs: Any) -> str:
        return f"{name}-{digest(inputs, code_version('pipeline'))}"

    def chosen(self, *names: str) -> dict[str, Any]:
        return self.settings.model_dump(include=set(names))

    @cached_property
    def records(self) -> Output:
        from me2vec_pipeline.sources import steps as data_steps

        tables, inputs = self._inputs(compute=True)
        return self.step(
            "records", inputs, lambda folder: data_steps.normalise(folder, self.settings, tables)
        )

    def records_if_read(self) -> bool:
        """Whether the input, as it is now, has been read before. Reads no more than headers."""
        _, inputs = self._inputs(compute=False)
        return self.store.open(self.key("records", inputs)) is not None

    def input_state(self) -> list[Any]:
        """Changes whenever an input file is touched."""
        paths = [table.path for table in self._inputs(compute=False)[0]]
        return [(path, path.stat().st_size, path.stat().st_ctime_ns) for path in paths]

    def _inputs(self, compute: bool) -> tuple[list[Any], Any]:
        from me2vec_pipeline.sources import steps as data_steps
        from me2vec_pipeline.sources.records import input_tables, keeps_time

        s = self.settings
        location = s.input or str(
            self.step(
                "synthetic_claims",
                [self.chosen("synthetic"), code_version("synthetic")],
                lambda folder: data_steps.generate(folder, s),
            ).folder
        )
        tables = input_tables(s, location)
        files = self.store.checksums([table.path for table in tables if table.path], compute)
        reading = s.reading.model_dump(exclude={"memory_limit_gb"})
        labels = [table.label for table in tables]
        mapping = self.chosen("source", "columns", "codes", "tables")
        return tables, [labels, files, mapping, reading, keeps_time(s), code_version(*DATA_CODE)]

    @cached_property
    def as_of(self) -> date:
        try:
            return date.fromisoformat(
                self.records.summary["last_known"] if self.partition == LATEST else self.partition
            )
        except ValueError:
            raise UserError(
                f"A partition is '{LATEST}' or a date, not '{self.partition}'."
            ) from None

    @property
    def complete_periods(self) -> list[date]:
        first, last = (
            date.fromisoformat(self.records.summary[end]) for end in ("first_known", "last_known")
        )
        return period_ends(self.settings, first, last)

    @cached_property
    def cohort(self) -> Output:
        from me2vec_pipeline.cohorts import steps as data_steps

        records = _sound(self.records)
        return self.step(
            "cohort",
            [records.key, self.as_of, self.settings.cohort.model_dump(exclude={"sample_events"})],
            lambda folder: data_steps.select_cohort(folder, self.settings, self.as_of, records),
        )

    def label_checksums(self) -> list[str | None]:
        from me2vec_pipeline.sources.reading.discovery import find_tables

        file = self.settings.labels.file
        return self.store.checksums(t.path for t in find_tables(file) if t.path) if file else []

    @cached_property
    def samples(self) -> Output:
        from me2vec_pipeline.cohorts import steps as data_steps

        return self.step(
            "samples",
            [
                self.cohort.key,
                self.chosen("cohort", "readmission", "study", "labels"),
                self.label_checksums(),
            ],
            lambda folder: data_steps.label_samples(
                folder, self.settings, self.records, self.cohort
            ),
        )

    @property
    def _censors(self) -> bool:
        return self.settings.labels.file is not None and self.settings.labels.censor

    @property
    def data_content(self) -> list[Any]:
        """What the model is fitted on. Keyed by content, it outlives changes to later data."""
        labels = (
            [self.samples.summary["content"], self.settings.labels.task] if self._censors else None
        )
        return [self.cohort.summary["content"], self.settings.source, labels]

    @cached_property
    def sample_table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.read_parquet(_sound(self.samples).folder / "samples.parquet")

    @cached_property
    def journeys(self) -> "Journeys":
        from me2vec_pipeline.embedding.journeys import Journeys

        return Journeys.read(self.cohort.folder, self.settings.source)

    @cached_property
    def training(self) -> "Journeys":
        if not self._censors:
            return self.journeys
        samples = self.sample_table
        return _model_steps().censor(
            self.journeys, samples[samples.task == self.settings.labels.task]
        )

    @cached_property
    def model_settings(self) -> ModelSettings:
        from me2vec_pipeline.sources import SOURCES

        return self.settings.for_model(SOURCES[self.settings.source].window_minutes)

    @cached_property
    def services(self) -> Output:
        return self.step(
            "service_embeddings",
            [
                self.data_content,
                self.chosen("dimensions", "seed", "min_people", "services"),
                code_version(*MODEL_CODE),
            ],
            lambda folder: _model_steps().embed_services(
                folder, self.training, self.model_settings
            ),
        )

    @cached_property
    def doctors(self) -> Output:
        def build(folder: Path) -> Summary:
            placed = (
                _model_steps()
                .saved_model.load_services(self.services.folder)
                .place(self.journeys.services)
            )
            return _model_steps().embed_doctors(folder, self.training, placed, self.model_settings)

        return self.step("doctor_embeddings", [self.services.key, self.chosen("doctors")], build)

    @cached_property
    def patients(self) -> Output:
        def build(folder: Path) -> Summary:
            steps = _model_steps()
            services = steps.saved_model.load_services(self.services.folder)
            doctors = steps.saved_model.load_doctors(self.doctors.folder)
            return steps.embed_patients(
                folder, self.training, self.journeys, services, doctors, self.model_settings
            )

        return self.step("patient_embeddings", [self.doctors.key, self.chosen("patients")], build)

    @cached_property
    def fitted(self) -> "Model":
        """The three stages as they were fitted, before any rotation."""
        from me2vec_pipeline.embedding.model import Model
        from me2vec_pipeline.storage import saved_model

        return Model(
            self.model_settings,
            saved_model.load_services(self.services.folder),
            saved_model.load_doctors(self.doctors.folder),
            saved_model.load_patients(self.patients.folder),
        )

    @cached_property
    def anchor(self) -> "Snapshot | None":
        """The earlier snapshot whose axes this one takes. It depends on no other run."""
        anchor = self.settings.anchor
        if anchor is None and self.partition != LATEST:
            known = 0
            for month, events, _ in self.records.summary["months"]:
                if (known := known + events) >= ANCHOR_EVENTS:
                    anchor = next((end for end in self.complete_periods if str(end) > month), None)
                    break
        if anchor is None or anchor >= self.as_of:
            return None
        snapshot = self.at(str(anchor))
        try:
            return snapshot if snapshot.patients else None
        except NotEnoughData:
            return None

    @cached_property
    def alignment(self) -> Output:
        anchor = self.anchor

        def build(folder: Path) -> Summary:
            if anchor is None:
                return {"counts": {}, "anchor": None}
            summary = _model_steps().align_to_anchor(
                folder, self.fitted, anchor.fitted, anchor.journeys
            )
            return summary | {"anchor": anchor.as_of}

        return self.step(
            "aligned_embeddings",
            [self.patients.key, anchor and [anchor.patients.key, anchor.as_of]],
            build,
        )

    @cached_property
    def model(self) -> Output:
        def build(folder: Path) -> Summary:
            steps, model = _model_steps(), self.fitted
            if self.anchor:
                rotations, _ = steps.saved_model.read_arrays(
                    self.alignment.folder / "rotations.safetensors"
                )
                model = replace(model, rotations=rotations)
            return steps.save_model(folder, model, self.training, self.journeys, self.settings)

        return self.step("model", [self.alignment.key, self.chosen("cohort")], build)


def _sound(output: Output) -> Output:
    """Dagster's blocking checks do not stop a later run of a downstream asset alone. This does."""
    if broken := broken_rules(output):
        raise UserError(f"The data breaks its contract. {broken}")
    return output


def broken_rules(output: Output) -> str:
    return " ".join(
        f"Not true of {count:,} rows: {rule}."
        for rule, count in output.summary["contract"].items()
        if count
    )
