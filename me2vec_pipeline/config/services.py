"""The settings of the service stage."""

from typing import Any, Literal

from pydantic import Field, model_validator

from me2vec_pipeline.config.retired import is_number, without_retired
from me2vec_pipeline.config.section import Section

# Each with the value that it is now fixed at.
_BLEND_WEIGHTS = {"identity_weight": 1, "word_weight": 1, "hierarchy_weight": 0.5}
_RETIRED = _BLEND_WEIGHTS | {"graph_weight": 0.7, "neighbours": 512, "smoothing": 3}


class ServiceSettings(Section):
    solver: Literal["factorize", "walks", "gensim"] = "factorize"
    """`factorize`: skip-gram's closed form, from the graph's PMI. `walks`: node2vec walks, with
    skip-gram fitted to their pair counts. `gensim`: the same walks through gensim's Word2Vec."""
    window_minutes: int | None = Field(default=None, gt=0)
    """The co-occurrence window T. Unset: 60 minutes for eICU, 8 days otherwise."""
    journey_share: float = Field(default=0.75, ge=0, le=1)
    """The share of the graph that comes from whole journeys, beside windows of T."""
    blend: bool = True
    """Whether a service's own code, words, parent codes and groups join its place in the graph."""
    crosswalk: bool = True
    """Whether an ICD-9 diagnosis and its ICD-10 matches are taken for one another."""
    lookup_steps: int = Field(default=20, ge=0)
    """Steps that move the exported vectors until each service's nearest neighbours are the ones it
    goes with most. At 0, the vectors that doctors and patients are built from are exported."""
    p: float = Field(default=4.0, gt=0)
    """Walks: node2vec's return parameter."""
    q: float = Field(default=1.0, gt=0)
    """Walks: node2vec's in-out parameter."""
    walks: int = Field(default=10, gt=0)
    """Walks from each service."""
    walk_length: int = Field(default=100, gt=1)
    """Services in a walk."""
    context: int = Field(default=20, gt=0)
    """Walks: the skip-gram window, in steps."""
    negatives: int = Field(default=10, gt=0)
    """Walks: negative samples for each pair."""
    passes: int = Field(default=150, gt=0)
    """Walks: passes over all pairs."""

    @model_validator(mode="before")
    @classmethod
    def _without_retired(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if all(is_number(values.get(name), 0) for name in _BLEND_WEIGHTS):
            values = values | _BLEND_WEIGHTS | {"blend": False}
        return without_retired("services", values, _RETIRED)
