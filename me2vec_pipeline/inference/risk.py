"""Risk models for notebooks: pandas frames in and out, with neither Dagster nor MLflow."""

import warnings
from pathlib import Path
from typing import Self

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from me2vec_pipeline.config.cohorts import LabelSettings
from me2vec_pipeline.embedding.journeys import Journeys
from me2vec_pipeline.embedding.model import Model
from me2vec_pipeline.errors import NotEnoughData, UserError
from me2vec_pipeline.inference.api import ME2Vec
from me2vec_pipeline.inference.frames import FrameReader
from me2vec_pipeline.numerics.threads import one_thread
from me2vec_pipeline.prediction import saved
from me2vec_pipeline.prediction.attributes import further_columns
from me2vec_pipeline.prediction.listing import score_windows, with_lookback
from me2vec_pipeline.prediction.predictor import Scorer, TaskModel, require_cases
from me2vec_pipeline.prediction.sampling import thin
from me2vec_pipeline.storage.user_files import replacing_folder

_LEAST_CASES = 2


class RiskModel(BaseEstimator):
    """The probability of an outcome, from a patient's events, age, sex and measured values.

    A fitted `embedding` is used as it is. An unfitted one lends its settings, and without one the
    defaults are used: `fit` then fits it on what happened before each person's first prediction.
    `horizon_days` is the follow-up that the labels cover, and is only recorded. `lookback_days` is
    the window of a sample without a `window_start`; by default that holds all earlier events.
    """

    def __init__(
        self,
        embedding: ME2Vec | None = None,
        *,
        horizon_days: int | None = None,
        lookback_days: int | None = None,
        max_samples: int = 200_000,
        seed: int = 0,
    ) -> None:
        self.embedding, self.max_samples, self.seed = embedding, max_samples, seed
        self.horizon_days, self.lookback_days = horizon_days, lookback_days

    def fit(
        self, events: pd.DataFrame, samples: pd.DataFrame, patients: pd.DataFrame | None = None
    ) -> Self:
        """`samples` has `patient_id`, `prediction_time` and `label`. It may have `window_start`, a
        `weight` (how many people a sample stands for) and further columns to learn from.
        `patients` has `patient_id`, `birth_year` or `birth_date`, and `sex`."""
        given = self.embedding if self.embedding is not None else ME2Vec(seed=self.seed)
        if not isinstance(given, ME2Vec):
            raise UserError("embedding must be an ME2Vec.")
        rules = LabelSettings(horizon_days=self.horizon_days, lookback_days=self.lookback_days)
        model, settings = getattr(given, "model_", None), given.model_settings()
        reader = FrameReader(model, given.columns, given.date_order, settings.min_people)
        journeys = reader.place(events).journeys if model else reader.journeys(events)
        table = reader.samples(journeys, samples, patients, labelled=True)
        windows, table = _cut(journeys, table.fillna({"weight": 1.0}), self.lookback_days)
        table = table.reset_index(drop=True)
        table = table[table.label.notna()]
        if not windows.sizes[table.index].any():
            raise NotEnoughData(
                "No labelled sample has an event in its window. Check that the samples and the "
                "events use the same patient ids."
            )
        try:
            require_cases(table, _LEAST_CASES)
        except NotEnoughData as reason:
            raise NotEnoughData(f"No risk model can be fitted, because {reason}.") from None
        model = model or Model.fit(journeys.until_first_prediction(table), settings)
        table = thin(table, self.max_samples, self.seed)
        within = f" within {self.horizon_days} days" if self.horizon_days else ""
        facts = (f"the labelled outcome{within}", self.horizon_days, self.lookback_days)
        with one_thread():
            fitted = TaskModel.fit(
                model, windows.take(table.index.to_numpy()), table, self.seed, *facts
            )
        labels = rules.model_dump(include={"task", "horizon_days", "lookback_days"})
        return self._holding(
            saved.RiskModels(model, {rules.task: fitted}, {"labels": labels}), given
        )

    def predict(
        self,
        events: pd.DataFrame,
        samples: pd.DataFrame,
        patients: pd.DataFrame | None = None,
        *,
        reasons: int = 0,
    ) -> pd.DataFrame:
        """A frame indexed like `samples`, with `risk`. It is NaN for a patient whom `events` lacks.

        With `reasons`, also that many reasons at most, and the treating `doctor_id` and `specialty`.
        """
        model, embedding = self._task, self.embedding_
        reader = FrameReader(embedding.model_, embedding.columns, embedding.date_order)
        journeys, placed, _ = reader.place(events)
        further = further_columns(model.predictors[0].features.attributes.names)
        table = reader.samples(journeys, samples, patients, columns=further)
        windows, table = _cut(journeys, table, model.facts.lookback_days)
        for note in model.missing_inputs(table):
            warnings.warn(note, stacklevel=2)
        scorer = Scorer(model, embedding.model_, journeys.services, placed, table.columns)
        rows = score_windows(scorer, windows, table, int(reasons) or None).rows
        return rows.reindex(range(len(samples))).set_axis(samples.index)

    def save(self, folder: str | Path) -> None:
        """Write the model with its embedding. The folder holds no pickle and no patient's data."""
        models = self._models
        with replacing_folder(
            Path(folder), "RiskModel.save", [saved.MANIFEST], model=True
        ) as draft:
            saved.save_risk_models(models, draft)

    @classmethod
    def load(
        cls, folder: str | Path, task: str | None = None, columns: dict[str, str] | None = None
    ) -> Self:
        """Open a model saved here, or one `task` from the `model` folder of `me2vec export`."""
        models = saved.load_risk_models(Path(folder)).only(task)
        if len(models.tasks) > 1:
            raise UserError(
                f"{folder} has several risk models. Name a task: {', '.join(models.tasks)}."
            )
        embedding = ME2Vec.of(models.embedding, columns)
        facts = next(iter(models.tasks.values())).facts
        loaded = cls(embedding, horizon_days=facts.horizon_days, lookback_days=facts.lookback_days)
        return loaded._holding(models, embedding)

    def _holding(self, models: saved.RiskModels, like: ME2Vec) -> Self:
        self.models_ = models
        self.embedding_ = ME2Vec.of(models.embedding, like.columns).set_params(
            date_order=like.date_order
        )
        return self

    @property
    def _models(self) -> saved.RiskModels:
        if not hasattr(self, "models_"):
            raise NotFittedError("Call fit or RiskModel.load first.")
        return self.models_

    @property
    def _task(self) -> TaskModel:
        return next(iter(self._models.tasks.values()))


def _cut(
    journeys: Journeys, samples: pd.DataFrame, lookback_days: int | None
) -> tuple[Journeys, pd.DataFrame]:
    """The windows and the rows of the samples whose patient is known."""
    samples = with_lookback(samples, lookback_days)
    found, windows = journeys.sample_windows(samples)
    return windows, samples.iloc[found]
