"""The settings of the three embedding stages."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False
    )


class ServiceSettings(Section):
    solver: Literal["factorize", "walks", "gensim"] = "factorize"
    """`factorize`: skip-gram's closed form, from the graph's PMI. `walks`: node2vec walks, with
    skip-gram fitted to their pair counts. `gensim`: the same walks through gensim's Word2Vec."""
    window_minutes: int | None = Field(default=None, gt=0)
    """The co-occurrence window T. Unset: 60 minutes for eICU, 8 days otherwise."""
    journey_share: float = Field(default=0.75, ge=0, le=1)
    """The share of the graph that comes from whole journeys, beside windows of T."""
    neighbours: int = Field(default=512, gt=0)
    """`factorize`: the strongest edges kept for each service."""
    smoothing: float = Field(default=3.0, ge=0)
    """`factorize`: the count added to observed and expected co-occurrence alike."""
    graph_weight: float = Field(default=0.7, gt=0)
    """The weight of a service's place in the graph."""
    identity_weight: float = Field(default=1.0, ge=0)
    """The weight of a service's own code, which keeps close neighbours apart."""
    word_weight: float = Field(default=1.0, ge=0)
    """The weight of the words of a service's description."""
    hierarchy_weight: float = Field(default=0.5, ge=0)
    """The weight of a service's parent codes."""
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


class DoctorSettings(Section):
    enabled: bool = True
    """Whether to use doctors at all."""
    heads: int = Field(default=4, gt=0)
    """Attention heads, K in Eq. 3."""
    classifier: Literal["dense", "attention"] = "dense"
    """What turns a doctor's vector into a specialty: a dense layer with direct votes from the
    services, or a second attention layer."""
    count_prior: bool = True
    """Whether attention starts from how often, and how rarely by others, a service is given."""
    count_values: bool = False
    """Whether a service's value in the attention also depends on its count."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of a doctor's services, and of the vector, hidden in each training step."""
    referral_share: float = Field(default=0.5, ge=0, lt=1)
    """The share of a doctor's dimensions that describe who shares their patients."""
    learning_rate: float = Field(default=0.01, gt=0)
    """Adam's first step size."""
    schedule: Literal["cosine", "plateau"] = "cosine"
    """`cosine` decays to zero; `plateau` multiplies by 0.2 after 3 flat epochs."""
    batch_size: int = Field(default=256, gt=0)
    """Doctors (eICU: stays) in a step."""
    epochs: int = Field(default=15, gt=0)
    """The most passes over the doctors."""
    max_steps: int = Field(default=300, gt=0)
    """The most steps in all."""


class PatientSettings(Section):
    solver: Literal["closed_form", "gradient"] = "closed_form"
    """`closed_form`: Eq. 8 with a ridge, expanded to second order. `gradient`: Adam on Eq. 8."""
    sublinear: bool = True
    """Whether an edge's weight grows with the log of its count."""
    rarity: bool = True
    """Whether services that few patients get weigh more."""
    recency: float = Field(default=0.5, ge=0, lt=1)
    """The share of an edge's weight that fades with the time to the patient's last event."""
    recency_windows: float = Field(default=12.0, gt=0)
    """That fading's time constant, in windows of T."""
    doctor_weight: float = Field(default=0.15, ge=0)
    """`closed_form`: the length of a hybrid node's doctor part beside its service part."""
    amount_weight: float = Field(default=0.2, ge=0)
    """`closed_form`: the scale of the last dimension, the log of the patient's event count."""
    ridge: float = Field(default=10.0, gt=0)
    """`closed_form`: the pull toward the weighted mean, in units of the largest variance."""
    negatives: int = Field(default=10, gt=0)
    """`gradient`: hybrid nodes drawn for each edge, to estimate the normalizer of Eq. 5."""
    learning_rate: float = Field(default=0.0025, gt=0)
    """`gradient`: Adam's first step size, multiplied by 0.25 after 5 flat epochs."""
    batch_size: int = Field(default=512, gt=0)
    """`gradient`: patients in a step."""
    epochs: int = Field(default=200, gt=0)
    """`gradient`: passes over the patients."""


class ModelSettings(Section):
    dimensions: int = Field(default=128, ge=8, le=1024)
    """The length of every vector."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seeds every random choice of the model and the checks."""
    min_people: int = Field(default=5, ge=1)
    """A code, word or doctor seen with fewer people gets no vector of its own."""
    services: ServiceSettings = ServiceSettings()
    doctors: DoctorSettings = DoctorSettings()
    patients: PatientSettings = PatientSettings()

    @model_validator(mode="after")
    def _heads_share_the_dimensions(self) -> Self:
        if self.dimensions % self.doctors.heads:
            raise ValueError("dimensions must be a multiple of doctors.heads")
        return self

    def for_model(self, window_minutes: int) -> "ModelSettings":
        """The model's settings alone, with the source's window where none was chosen."""
        values = self.model_dump(include=set(ModelSettings.model_fields))
        values["services"]["window_minutes"] = self.services.window_minutes or window_minutes
        return ModelSettings(**values)
