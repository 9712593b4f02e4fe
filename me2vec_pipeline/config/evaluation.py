"""How vectors are judged."""

from typing import Any, Literal

from pydantic import Field

from me2vec_pipeline.config.section import Section


class EvaluationSettings(Section):
    protocol: Literal["refit", "single_fit"] = "refit"
    """`refit`: each fold's model sees training people only. `single_fit`: one fit on everyone."""
    folds: int = Field(default=5, ge=2, le=20)
    """Folds, grouped by person."""
    resamples: int = Field(default=500, ge=50)
    """Bootstrap resamples behind each interval."""
    min_class_size: int = Field(default=20, ge=2)
    """A task with fewer people in either class is reported as too small."""
    max_examples: int = Field(default=30_000, ge=100)
    """The specialty and link checks score a seeded sample of at most this size."""
    hidden_share: float = Field(default=0.1, gt=0, le=0.5)
    """The share of patient-doctor edges that link prediction hides."""
    shuffle_labels: bool = False
    """A negative control: the checks score shuffled labels, and should warn."""


class CompareSettings(Section):
    effort: Literal["quick", "paper"] = "quick"
    """`paper`: the paper's repeats, its full-size LSTM and longer training for the rivals."""
    methods: list[str] = Field(default_factory=list)
    """The methods to run beside ME2Vec. Unset: all."""
    sweep: dict[str, Any] = Field(default_factory=dict)
    """Model settings to vary one at a time, each with a list of values."""
