"""Who is studied, and for which outcomes."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, model_validator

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
    run_out_days: int | None = Field(default=None, ge=0)
    """How long claims take to arrive. An outcome counts as complete only this long after its
    follow-up ends. Unset: the delay within which 99% of the known claims arrived."""
    shard_events: int = Field(default=2_000_000, ge=1)
    """About how many events are stored, and later held in memory, together."""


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
    """Codes that make a case. Without any, there is no study."""
    case_code_count: int = Field(default=1, ge=1, le=100)
    """How many times a case must have a case code, on different days."""
    case_days_apart: int = Field(default=1, ge=1)
    """The fewest days between one counted case code and the next."""
    inpatient_code_suffices: bool = True
    """Whether one case code from a hospital stay makes a case, whatever `case_code_count` is."""
    exclusion_codes: list[str] = Field(default_factory=list)
    """Codes that bar a person if seen by the index date."""
    min_age: int = Field(default=18, ge=0, le=200)
    """The lowest age at the index date."""
    max_age: int = Field(default=150, ge=0, le=200)
    """The highest age at the index date."""
    lookback_days: int = Field(default=365, gt=0)
    """The length of the window."""
    horizon_days: int = Field(default=365, gt=0)
    """A risk is the probability of becoming a case within this many days."""
    enrolment_gap_days: int = Field(default=31, ge=0)
    """The longest break that still counts as continuous enrolment."""
    design: Literal["case_control", "cohort"] = "case_control"
    """The samples: cases with matched controls, or everyone eligible on the `index_dates`."""
    index_dates: list[date] = Field(default_factory=list)
    """Cohort design: the dates of prediction. Unset: the last one with complete follow-up."""
    gap_days: int = Field(default=182, ge=1)
    """Case-control design: the days from the end of the window to the index date."""
    risk_codes: list[str] = Field(default_factory=list)
    """Case-control design: a control must have one of these by the prediction time."""
    cases_need_risk_code: bool = True
    """Whether cases must too. If not, having none gives a case away."""
    continuous_enrolment: bool = True
    """Case-control design: whether a person must be observed from the window's start to the
    index date."""
    controls_per_case: int = Field(default=4, ge=1)
    """Case-control design: how many controls share each case's index date."""
    match_on: list[Literal["age", "sex"]] = Field(default=["age", "sex"])
    """Case-control design: what controls have in common with their case."""
    match_age_years: float = Field(default=5, ge=0)
    """The largest difference in age between a case and its controls."""

    @model_validator(mode="after")
    def _ages_are_a_range(self) -> Self:
        if self.min_age > self.max_age:
            raise ValueError("study.min_age is above study.max_age")
        return self


class LabelSettings(Section):
    file: str | None = None
    """Your own samples: `patient_id, prediction_time, label` and optionally `window_start`, or a
    MEDS label table. Any further columns go to the risk model."""
    task: str = Field(default="outcome", pattern=TASK_NAME)
    """Their task's name."""
    lookback_days: int | None = Field(default=None, gt=0)
    """The window where the file gives no start. Unset: all earlier records."""
    horizon_days: int | None = Field(default=None, gt=0)
    """The follow-up that your labels cover. It is stated beside the risks."""
    exclusion_codes: list[str] = Field(default_factory=list)
    """Codes that keep a person off this task's ranked list, such as those of the outcome itself."""
    censor: bool = True
    """Whether the model that embeds samples is fitted without what labelled people did after
    their prediction time."""
