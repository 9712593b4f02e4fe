"""The settings of the service stage."""

from typing import Literal

from pydantic import Field

from me2vec_pipeline.config.section import Section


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
