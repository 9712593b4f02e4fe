"""ME2Vec for notebooks: pandas frames in and out, with neither Dagster nor MLflow."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from me2vec_pipeline.config import ModelSettings, Values, merge, nest, resolve, resolve_model
from me2vec_pipeline.embedding.doctors.stage import Activity
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.inference import new_data
from me2vec_pipeline.inference.lookup import explanation, recommendation
from me2vec_pipeline.inference.lookup.neighbours import Neighbours, find_row, find_service
from me2vec_pipeline.schema import COHORT_TABLES
from me2vec_pipeline.sources.reading.tables import Frame, InputTable, plain_name
from me2vec_pipeline.sources.records import left_out
from me2vec_pipeline.storage import saved_model, sql

if TYPE_CHECKING:
    import torch

_EVENTS_TO_JUDGE_CODING = 50  # fewer may simply be one unusual patient's


class ME2Vec(BaseEstimator):
    """Vectors for services, doctors and patients.

    `events` is a frame with `patient_id`, `date` (or `time`) and `code`, and where known
    `code_system`, `description`, `doctor_id`, `specialty` and `person_id`. `columns` maps those
    names to yours. `settings` takes any model setting, as in {"services.window_minutes": 60}.
    """

    def __init__(
        self,
        dimensions: int = 128,
        *,
        preset: str = "default",
        min_people: int = 5,
        seed: int = 0,
        settings: Values | None = None,
        columns: dict[str, str] | None = None,
        date_order: str | None = None,
    ) -> None:
        self.dimensions, self.preset, self.min_people, self.seed = (
            dimensions,
            preset,
            min_people,
            seed,
        )
        self.settings, self.columns, self.date_order = settings, columns, date_order

    def fit(self, events: pd.DataFrame, y: object = None) -> Self:
        """Learn from the events. `y` is ignored: no label goes into the vectors."""
        main = {"dimensions": self.dimensions, "min_people": self.min_people, "seed": self.seed}
        settings = resolve_model(self.preset, merge(main, nest(self.settings or {})))
        journeys, _ = self._read(events, None)
        self.model_ = Model.fit(journeys, settings).with_recommender(journeys)
        return self

    def transform(self, events: pd.DataFrame, samples: pd.DataFrame | None = None) -> pd.DataFrame:
        """A row of `dimensions` columns for each patient, indexed by id in order of appearance.

        With `samples` (`patient_id`, `prediction_time`, optionally `window_start`), a row for each
        of those, from the events of its window alone. A row is NaN where the model knows none of
        the events. `.attrs` holds the shares of unknown codes and doctors.
        """
        model = self._model
        journeys, windows = self._read(events, model, samples)
        placed, coverage = model.place(journeys), new_data.Coverage(model)
        coverage.add(journeys, placed)
        if len(journeys.time) >= _EVENTS_TO_JUDGE_CODING:
            coverage.refuse_another_coding(journeys.services)
        journeys = new_data.under_rules(model, journeys, placed)
        if samples is None or windows is None:
            index = self._given_ids(events, "patient_id")
            rows = pd.Index(_as_read(index)).get_indexer(journeys.patients.patient_id)
        else:
            index = samples.index
            found, journeys = journeys.windows_in_block(0, windows)
            rows = windows.sample_id.to_numpy(int)[found]
        embedded, known = model.embed_and_count(journeys, placed)
        vectors = np.full((len(index), model.settings.dimensions), np.nan, np.float32)
        vectors[rows[known > 0]] = embedded[known > 0]
        frame = pd.DataFrame(vectors, index)
        frame.attrs = coverage.shares()
        return frame

    def fit_transform(self, events: pd.DataFrame, y: object = None) -> pd.DataFrame:
        return self.fit(events).transform(events)

    def save(self, folder: str | Path) -> None:
        saved_model.save_model(self._model, Path(folder))

    @classmethod
    def load(cls, folder: str | Path, columns: dict[str, str] | None = None) -> Self:
        """Open a model saved here, or the `model` folder of `me2vec export`."""
        model = saved_model.load_model(Path(folder))
        s: ModelSettings = model.settings
        stages = s.model_dump(include={"services", "doctors", "patients"})
        loaded = cls(
            s.dimensions, min_people=s.min_people, seed=s.seed, settings=stages, columns=columns
        )
        loaded.model_ = model
        return loaded

    def service_vectors(self) -> pd.DataFrame:
        """Indexed by `service_id`, `code_system`, `code` and `description`."""
        found = self._services()
        return pd.DataFrame(found.vectors, pd.MultiIndex.from_frame(found.table))

    def doctor_vectors(self, events: pd.DataFrame | None = None) -> pd.DataFrame:
        """The model's doctors, or those of `events`, new ones too. Indexed by `doctor_id` and
        `specialty`, which is inferred where it was missing."""
        found = self._doctors(events)
        return pd.DataFrame(
            found.vectors, pd.MultiIndex.from_frame(found.table[["doctor_id", "specialty"]])
        )

    def similar_services(self, service: str, top: int = 10) -> pd.DataFrame:
        """`service` is a code, a service id or words of a description."""
        found = self._services()
        return found.around(find_service(found.table, service), top)

    def similar_doctors(self, doctor_id: object, top: int = 10) -> pd.DataFrame:
        found = self._doctors(None)
        return found.around(found.row_of(doctor_id), top)

    def recommend(
        self, events: pd.DataFrame, top: int = 10, specialty: str | None = None
    ) -> pd.DataFrame:
        """For each patient of `events`, the likeliest doctors among those not seen yet."""
        ranked = recommendation.recommend(
            self._model, self._read(events, self._model)[0], top, specialty
        )
        return ranked.assign(patient_id=self._as_given(events, "patient_id", ranked.patient_id))

    def explain_doctor(self, events: pd.DataFrame, doctor_id: object) -> pd.DataFrame:
        """The doctor's services in `events`, by attention weight."""
        return explanation.explain_doctor(
            self._model, self._read(events, self._model)[0], doctor_id
        )

    def explain_patient(
        self,
        events: pd.DataFrame,
        patient_id: object,
        *,
        like_patient: object = None,
        for_doctor: object = None,
    ) -> pd.DataFrame:
        """The services and doctors behind a patient's vector, their likeness to another patient,
        or a recommendation."""
        journeys, _ = self._read(events, self._model)

        def journey(wanted: object) -> Journeys:
            return journeys.take(
                np.array([find_row(journeys.patients.patient_id, wanted, "patient")])
            )

        if for_doctor is not None:
            return explanation.explain_recommendation(self._model, journey(patient_id), for_doctor)
        other = None if like_patient is None else journey(like_patient)
        return explanation.explain_patient(self._model, journey(patient_id), other)

    def torch_embedding(self, freeze: bool = False) -> tuple["torch.nn.Embedding", dict[str, int]]:
        """The service vectors as a layer, and each service id's row. Row 0 is for padding."""
        import torch

        found = self._services()
        weights = torch.from_numpy(np.pad(found.vectors, ((1, 0), (0, 0))))
        layer = torch.nn.Embedding.from_pretrained(weights, freeze=freeze, padding_idx=0)
        return layer, {service: row for row, service in enumerate(found.ids, 1)}

    @property
    def _model(self) -> Model:
        if not hasattr(self, "model_"):
            raise NotFittedError("Call fit or ME2Vec.load first.")
        return self.model_

    def _services(self) -> Neighbours:
        stage = self._model.services
        return Neighbours(
            stage.services.drop(columns=["people", "rarity"]),
            self._model.rotate("services", stage.vectors),
        )

    def _doctors(self, events: pd.DataFrame | None) -> Neighbours:
        model = self._model
        if events is None:
            doctors = model.doctors.doctors.drop(columns="people")
            return Neighbours(
                doctors, model.rotate("doctors", model.doctors.vectors[: len(doctors)])
            )
        journeys, _ = self._read(events, model)
        return Neighbours(*model.embed_doctors(Activity.of(journeys), model.place(journeys)))

    def _read(
        self, events: pd.DataFrame, model: Model | None, samples: pd.DataFrame | None = None
    ) -> tuple[Journeys, pd.DataFrame | None]:
        """Through the `claims` source, so that a frame and a file give the same vectors."""
        if not isinstance(events, pd.DataFrame):
            raise UserError("events must be a pandas DataFrame with one row an event.")
        names = set(map(plain_name, events.columns))
        columns = ({"date": "time"} if "time" in names and "date" not in names else {}) | (
            self.columns or {}
        )
        reading = {"keep_time": True, "date_order": self.date_order}
        values = {
            "source": "claims",
            "input": "The events frame",
            "columns": columns,
            "reading": reading,
        }
        settings = new_data.settings_for(model, values) if model else resolve(values)
        with sql.connect() as db:
            quality, windows = (
                new_data.load_cohort(db, [Frame("events", events)], settings, model),
                None,
            )
            tables = {
                name: db.sql(f"FROM cohort_{name}").to_arrow_table() for name in COHORT_TABLES
            }
            if samples is not None:
                renamed = samples.rename(columns={columns.get("patient_id"): "patient_id"})
                numbered: list[InputTable] = [
                    Frame("samples", renamed.assign(sample_id=np.arange(len(samples))))
                ]
                windows, window_quality = new_data.load_windows(db, numbered, settings)
                quality += window_quality
        for finding in left_out(quality):
            warnings.warn(finding, stacklevel=3)
        return Journeys.from_tables(tables, "claims"), windows

    def _given_ids(self, events: pd.DataFrame, name: str) -> pd.Index:
        ids = pd.Index(
            id_column(events, (self.columns or {}).get(name, name)).dropna().unique(), name=name
        )
        return ids[~pd.Index(_as_read(ids)).duplicated()]

    def _as_given(self, events: pd.DataFrame, name: str, read: pd.Series) -> Any:
        given = self._given_ids(events, name)
        return given[pd.Index(_as_read(given)).get_indexer(read)]


def id_column(frame: pd.DataFrame, name: str) -> pd.Series:
    for column in frame.columns:
        if plain_name(column) == plain_name(name):
            return frame[column]
    raise UserError(f"The frame has no column '{name}'.")


def _as_read(ids: pd.Index) -> pd.Series:
    """The ids as the reader spells them: 123.0 and ' 123' are both '123'."""
    with sql.connect() as db:
        db.register("given", ids.astype("str").str.strip().to_frame(index=False, name="id"))
        return db.sql("SELECT read_id(id) AS id FROM given").df().id


class PatientIndex:
    """Neighbour search among the patient vectors that `ME2Vec.transform` returns."""

    def __init__(self, vectors: pd.DataFrame) -> None:
        table = vectors.index.to_frame(index=False, name="patient_id")
        self._neighbours = Neighbours(table, np.ascontiguousarray(vectors.to_numpy(np.float32)))

    def similar(self, patient_id: object, top: int = 10) -> pd.DataFrame:
        return self._neighbours.around(self._neighbours.row_of(patient_id), top)
