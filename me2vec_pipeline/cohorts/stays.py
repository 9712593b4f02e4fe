"""The tasks on stays in a hospital or an intensive care unit."""

from datetime import date
from typing import Literal, Self

from me2vec_pipeline.cohorts import follow_up
from me2vec_pipeline.cohorts.task import Sampling, Task
from me2vec_pipeline.config.cohorts import Population, ReadmissionSettings
from me2vec_pipeline.storage.sql import Database, run_script, scalar

ICU_OUTCOMES = {
    "readmission": "a return to intensive care in the same hospital stay",
    "hospital_death": "death before leaving hospital",
    "long_stay": "a unit stay of more than 3 days",
}
_FIFTHS = """SELECT quantile_cont(known_after_days, [0.2, 0.4, 0.6, 0.8]) FROM judged
             WHERE exclusion IS NULL AND label = 1"""


class Readmission(Task):
    kind: Literal["readmission"] = "readmission"
    rules: ReadmissionSettings

    @property
    def outcome(self) -> str:
        return f"readmission within {self.rules.days} days of discharge"

    @property
    def horizon_days(self) -> int:
        return self.rules.days

    @property
    def lookback_days(self) -> int:
        return self.rules.lookback_days

    def label(self, db: Database, run: Sampling) -> Self:
        run_out = follow_up.run_out_days(db, run.settings, of_admissions=True)
        run.notes += self._prepare(db) + follow_up.run_out_note(self.name, run_out)
        self._ask(db, for_list=False, run_out_days=run_out, last_day=run.last_day)
        self._judge(db)
        run_script(db, "labels/censoring", on_index_dates=False)
        settled, fifths = self.horizon_days + run_out, scalar(db, _FIFTHS)
        known = (0, *fifths, max(settled, fifths[-1]) + 1) if fifths else ()
        return self.model_copy(update={"settled_days": settled, "known_after_days": known})

    def _ask_open(self, db: Database) -> None:
        self._ask(db, for_list=True, run_out_days=0, last_day=date.max)

    def _ask(self, db: Database, **variables: object) -> None:
        run_script(db, "labels/hospital_stays")
        days = {"horizon_days": self.horizon_days, "lookback_days": self.lookback_days}
        run_script(db, "labels/hospital_readmission", **days, **variables)


class IcuTask(Task):
    """Its follow-up ends with the hospital stay, so nobody is lost."""

    kind: Literal["icu"] = "icu"
    rules: Population

    @property
    def outcome(self) -> str:
        return ICU_OUTCOMES[self.name]

    def label(self, db: Database, run: Sampling) -> Self:
        run.notes += self._prepare(db)
        self._ask(db, for_list=False, rule=run.settings.readmission.rule)
        self._judge(db)
        return self

    def _ask_open(self, db: Database) -> None:
        self._ask(db, for_list=True, rule="return")

    def _ask(self, db: Database, **variables: object) -> None:
        script = "icu_readmission" if self.name == "readmission" else "icu_first_day"
        run_script(db, f"labels/{script}", task=self.name, **variables)
