"""How vectors are judged."""

from typing import Any, Literal

from pydantic import Field

from me2vec_pipeline.config.section import Section


class EvaluationSettings(Section):
    protocol: Literal["censored", "refit", "single_fit"] = "censored"
    """Which model embeds the samples that the checks score. `censored`: one that saw nothing of
    anyone after their first prediction time. `refit`: one for each fold, fitted on other people.
    `single_fit`: the run's own, which saw everyone's whole history, as in the paper."""
    folds: int = Field(default=5, ge=2, le=20)
    """Folds, grouped by person."""
    resamples: int = Field(default=500, ge=50)
    """Bootstrap resamples behind each interval."""
    min_class_size: int = Field(default=20, ge=2)
    """A task with fewer people in either class is reported as too small."""
    max_examples: int = Field(default=6_000, ge=100)
    """The most samples of a task, doctors or hidden edges that a check or `compare` uses."""
    hidden_share: float = Field(default=0.1, gt=0, le=0.5)
    """The share of patients' doctors, and of their services, that checks hold out and try to find."""
    shuffle_labels: bool = False
    """A negative control: the checks score shuffled labels, and should warn."""


class CompareSettings(Section):
    effort: Literal["quick", "paper"] = "quick"
    """`paper`: the paper's repeats, its full-size LSTM and longer training for the rivals."""
    methods: list[str] = Field(default_factory=list)
    """The methods to run beside ME2Vec. Unset: all."""
    sweep: dict[str, Any] = Field(default_factory=dict)
    """Model settings to vary one at a time, each with a list of values."""
