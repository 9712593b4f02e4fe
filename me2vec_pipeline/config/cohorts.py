"""Who is studied, and for which outcomes."""

from typing import Literal

from pydantic import Field

from me2vec_pipeline.config.section import Section

TASK_NAME = r"^[a-z][a-z0-9_]*$"
BUILT_IN_TASKS = ("readmission", "hospital_death", "long_stay")


class CohortSettings(Section):
    medications: bool = True
    """eICU: whether medication orders are events."""
    drop_repeats: bool = False
    """Whether a code that follows itself is dropped."""
    min_events: int = Field(default=1, ge=1)
    """Patients with fewer events are left out."""
    min_code_count: int = Field(default=1, ge=1)
    """Codes seen fewer times are dropped."""
    require_specialty: bool = False
    """eICU: whether stays without a recorded specialty are left out."""
    attending: Literal["managing", "any"] = "managing"
    """eICU: whether managing doctors outvote consultants on a stay's specialty."""
    sample_events: tuple[int, int] | None = None
    """The fewest and the most events that a sample's window may hold."""


class ReadmissionSettings(Section):
    rule: Literal["return", "not_last_visit"] = "return"
    """eICU: a true return to an ICU, or the label of the paper's authors."""
    days: int = Field(default=30, gt=0)
    """Claims: the follow-up after a discharge."""
    lookback_days: int = Field(default=365, gt=0)
    """Claims: the records before a discharge that predict it."""


class StudySettings(Section):
    name: str = Field(default="case_control", pattern=TASK_NAME)
    """The task's name."""
    case_codes: list[str] = Field(default_factory=list)
    """Codes that make a case. Without any, there is no case-control task."""
    exclusion_codes: list[str] = Field(default_factory=list)
    """Codes that bar a person if seen by the index date."""
    risk_codes: list[str] = Field(default_factory=list)
    """A control must have one of these by the prediction time."""
    cases_need_risk_code: bool = True
    """Whether cases must too. If not, having none gives a case away."""
    min_age: int = Field(default=18, ge=0)
    """At the index date."""
    max_age: int = Field(default=150, ge=0)
    """At the index date."""
    lookback_days: int = Field(default=365, gt=0)
    """The length of the window."""
    gap_days: int = Field(default=182, ge=1)
    """From the end of the window to the index date."""
    continuous_enrolment: bool = True
    """Whether a person must be observed from the window's start to the index date."""
    enrolment_gap_days: int = Field(default=31, ge=0)
    """The longest break that still counts as continuous enrolment."""
    controls_per_case: int = Field(default=4, ge=1)
    """The most controls that share a case's index date."""


class LabelSettings(Section):
    file: str | None = None
    """Your own samples: `patient_id, prediction_time, label`, and optionally `window_start`."""
    task: str = Field(default="outcome", pattern=TASK_NAME)
    """Their task's name."""
    lookback_days: int | None = Field(default=None, gt=0)
    """The window where the file gives no start. Unset: all earlier records."""
    censor: bool = True
    """Whether the model is fitted without what labelled people did after their prediction time."""
