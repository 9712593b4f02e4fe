"""The settings of the doctor stage."""

from typing import Literal

from pydantic import Field

from me2vec_pipeline.config.section import Section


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
    """The most doctors (eICU: stays) in a step."""
    epochs: int = Field(default=15, gt=0)
    """The most passes over the doctors."""
    max_steps: int = Field(default=300, gt=0)
    """The most steps in all."""
