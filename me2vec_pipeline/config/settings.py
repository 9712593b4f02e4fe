"""A dataset's settings: where its records are, who is studied, and how vectors are judged."""

from datetime import date
from typing import Any, Literal, Self, get_args

from pydantic import Field, model_validator

from me2vec_pipeline.config.model import ModelSettings, Section

SourceName = Literal["synthetic", "eicu", "claims", "synpuf", "omop", "meds"]
Preset = Literal["default", "paper"]
ClaimsColumn = Literal[
    "patient_id",
    "person_id",
    "date",
    "code",
    "code_system",
    "description",
    "doctor_id",
    "specialty",
    "encounter_id",
    "known_at",
    "birth_date",
    "birth_year",
    "death_date",
    "sex",
    "site",
    "admission_date",
    "discharge_date",
    "enrolment_start",
    "enrolment_end",
]
CLAIMS_COLUMNS: tuple[ClaimsColumn, ...] = get_args(ClaimsColumn)
TASK_NAME = r"^[a-z][a-z0-9_]*$"
BUILT_IN_TASKS = ("readmission", "hospital_death", "long_stay")


class CodeColumns(Section):
    columns: str
    """The columns that hold codes; `*` stands for a number, as in `dx*`."""
    system: str | None = None
    """Their code system, if no column gives it."""
    doctor: str | None = None
    """The columns of each line's doctor, paired with the codes by number, as in `npi*`."""


class TableSettings(Section):
    path: str
    """A file or glob inside `input`, or a table of a DuckDB database."""
    columns: dict[ClaimsColumn, str] = Field(default_factory=dict)
    """Column names of this table alone."""
    codes: list[CodeColumns] = Field(default_factory=list)
    """The code columns of this table."""


class ReadingSettings(Section):
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read 03/04/2014. Unset: as the file's other dates show."""
    max_unreadable_share: float = Field(default=0.01, ge=0, le=1)
    """The run stops when more of a file's rows than this cannot be read."""
    keep_time: bool = False
    """Whether claims keep their time of day. With a label table they always do."""
    memory_limit_gb: float = Field(default=4.0, ge=0.25)
    """DuckDB spills to disk above this."""


class SyntheticSettings(Section):
    patients: int = Field(default=6000, ge=10, le=10_000_000)
    """People in the built-in population."""
    doctors: int | None = Field(default=None, ge=20, le=1_000_000)
    """Unset: one for every 20 patients."""
    services: int = Field(default=1500, ge=400, le=100_000)
    """Distinct codes, most of them rare."""
    years: int = Field(default=4, ge=1, le=20)
    """The length of the records, from 2016. A patient has about 15 events a year."""
    seed: int = Field(default=0, ge=0)
    """Seeds the population."""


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


class Settings(ModelSettings):
    source: SourceName = "synthetic"
    """The kind of records."""
    input: str | None = None
    """Their file, folder, glob or DuckDB database."""
    preset: Preset = "default"
    """The values that all other settings start from."""
    period: Literal["month", "quarter", "year"] = "quarter"
    """The spacing of scheduled and backfilled snapshots. eICU's are always years."""
    first_snapshot: date | None = None
    """The schedule requests no snapshot before this date."""
    anchor: date | None = None
    """The snapshot that later ones are rotated onto. Unset: dated snapshots use the first period
    by whose end 5,000 events were known, and the undated one is not rotated."""
    columns: dict[ClaimsColumn, str] = Field(default_factory=dict)
    """Claims: your names for the standard columns."""
    codes: list[CodeColumns] = Field(default_factory=list)
    """Claims: the code columns of a wide layout."""
    tables: dict[str, TableSettings] = Field(default_factory=dict)
    """Claims: the tables to read, each with its own mapping. Unset: all files of `input`."""
    reading: ReadingSettings = ReadingSettings()
    synthetic: SyntheticSettings = SyntheticSettings()
    cohort: CohortSettings = CohortSettings()
    readmission: ReadmissionSettings = ReadmissionSettings()
    study: StudySettings = StudySettings()
    labels: LabelSettings = LabelSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    compare: CompareSettings = CompareSettings()

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.source == "synthetic" and self.input:
            raise ValueError("an input needs a source: eicu, claims, synpuf, omop or meds")
        if self.source != "synthetic" and not self.input:
            raise ValueError(f"the {self.source} source needs an input (--input PATH)")
        if self.study.name in (*BUILT_IN_TASKS, self.labels.task):
            raise ValueError("study.name is the name of another task")
        return self
