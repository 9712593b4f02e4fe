"""The risk models: their ranking and calibration on real outcomes, their counts, and their speed."""

import json
import runpy
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks.commands import SEED, timed
from benchmarks.datasets import DATA, TOOLS, scratch
from benchmarks.outcome_sets import LARGE_SETS
from benchmarks.serving import through_mlflow
from me2vec_pipeline.config import SyntheticSettings
from me2vec_pipeline.evaluation.list_metrics import calibration_slope
from me2vec_pipeline.inference.risk import RiskModel
from me2vec_pipeline.reporting.tables import Row
from me2vec_pipeline.synthetic import write_population

STUDY = ("--set", "study.name=cll", "--set", "study.case_codes=C91.1")
EARLY = ("--set", "study.gap_days=182")
MEPS_STUDIES = {
    "early": ("case_codes=250", "gap_days=182"),
    "heart": ("case_codes=410-414", "inclusion_codes=401"),
    "admitted": ("outcome=admission",),
}
SNAPSHOT = pd.Timestamp("2018-12-31")


def risk_outcomes() -> Iterator[Row]:
    """Mean AUROC over each set's outcomes, by the protocol and rival of `outcomes.py --risk`. The
    calibration slope is the mean over the outcomes, with all labels."""
    tool = runpy.run_path(str(TOOLS / "outcomes.py"))
    for name in LARGE_SETS:
        study = tool["load"](DATA / name)
        rival = tool["scores"](study, tool["count_rival"](study, demographics=True))
        risks: list[tuple[np.ndarray, np.ndarray]] = []
        recorded = _recording(tool["our_risk_model"](study), risks)
        ours = tool["scores"](study, recorded)
        precision = (ours.precision / rival.precision).mean(axis=1)
        ours, rival = ours.auroc.mean(axis=1), rival.auroc.mean(axis=1)
        with_all = risks[len(risks) // len(study.labels) - 1 :: len(risks) // len(study.labels)]
        slopes = [
            calibration_slope(pd.DataFrame({"risk": risk, "label": labels[rows], "weight": 1.0}))
            for (rows, risk), labels in zip(with_all, study.labels.values(), strict=True)
        ]
        for labels in ours.index:
            yield {
                "data": name,
                "labels": labels,
                "risk model": f"{ours[labels]:.3f}",
                "count rival": f"{rival[labels]:.3f}",
                "lead": f"{ours[labels] - rival[labels]:+.3f}",
                "average precision over the rival's": f"{precision[labels]:.3f}",
                "calibration slope": f"{np.mean(slopes):.2f}" if labels == "all" else "",
            }


def _recording(predict, risks: list):
    def recorded(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
        risks.append((test, predict(train, labels, test)))
        return risks[-1][1]

    return recorded


def risk_counts(seeds: int = 5) -> Iterator[Row]:
    """A leukaemia study of the built-in claims with a gap of 182 days. The backtest's cases stand
    beside a count made here, of the people listed on its date who were diagnosed 182 to 365 days
    later. The early precision is their share of that list's top 5%."""
    for seed in range(SEED, SEED + seeds):
        folder = Path(scratch().name, f"cll-{seed}")
        write_population(SyntheticSettings(seed=seed), folder)
        source, home = ("--source", "claims", "--input", folder, *STUDY), f"cll-home-{seed}"
        _command(home, "run", *source, *EARLY)
        _command(home, "export", "--out", out := folder.with_name(f"cll-{seed}-out"))
        metrics = json.loads((out / "metrics.json").read_text())
        row = {
            "seed": seed,
            "the backtest's expected": f"{metrics['backtest/cll/expected_cases']:.1f}",
        }
        row["its observed"] = metrics["backtest/cll/observed_cases"]
        claims = pd.read_parquet(folder / "claims.parquet")
        for name, gap in (("without the gap", ()), ("with the gap", EARLY)):
            listed = _listed(home, "cll", *source, *gap, "--as-of", SNAPSHOT.date())
            cases = _days_to_first(listed, claims, "C91.1").between(182, 365)
            row["counted"] = int(cases.sum())
            row[f"early precision {name}"] = f"{cases.head(len(listed) // 20).mean():.1%}"
        yield row


def risk_studies() -> Iterator[Row]:
    """Studies of meps_icd9 with its enrolment: one and three in a checked run, and the diabetes list
    of 2012-12-15 against the cases among those who were followed for a year."""
    meps, folder = DATA / "meps_icd9", Path(scratch().name, "meps-enrolled")
    folder.mkdir()
    for path in (meps / "enrolment.parquet", meps / "records" / "claims.parquet"):
        (folder / path.name).symlink_to(path.resolve())
    source = ("--source", "claims", "--input", folder)
    for count in (1, 3):
        chosen = list(MEPS_STUDIES.items())[:count]
        stated = [f"--set=studies.{name}.{value}" for name, values in chosen for value in values]
        yield timed(f"run ({count} of 3 studies)", f"studies-{count}", "run", *source, *stated)
    diabetes = ("--set", "study.name=diabetes", "--set", "study.case_codes=250")
    listed = _listed("studies-3", "diabetes", *source, *diabetes, "--as-of", "2012-12-15")
    cover = pd.read_parquet(folder / "enrolment.parquet").astype(str)
    listed = listed.merge(cover).query("enrolment_end >= '2013-12-15'")
    cases = _days_to_first(listed, pd.read_parquet(folder / "claims.parquet"), "250") <= 365
    yield {
        "": "new diabetes",
        "result": f"{listed.risk.sum():.0f} expected, {cases.sum()} occurred",
    }


def _listed(home: str, task: str, *options: object) -> pd.DataFrame:
    _command(home, "run", "--no-checks", *options)
    _command(home, "score", "--task", task, "--out", out := Path(scratch().name, "listed.parquet"))
    return pd.read_parquet(out)


def _days_to_first(listed: pd.DataFrame, claims: pd.DataFrame, code: str) -> pd.Series:
    coded = claims[claims.code.str.startswith(code)].astype({"patient_id": "str", "date": "M8[s]"})
    first = listed.patient_id.map(coded.groupby("patient_id").date.min())
    return (first - listed.prediction_time).dt.days


def _command(home: str, *arguments: object) -> None:
    command = [
        Path(sys.executable).with_name("me2vec"),
        *arguments,
        "--home",
        Path(scratch().name, home),
    ]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def risk_speed(patients: int = 1_000_000) -> Iterator[Row]:
    """Whole commands in new processes, and then one patient's risk in a running one."""
    meps = DATA / "meps_icd9"
    source = ("--source", "claims", "--input", meps / "records")
    labels = ("--set", f"labels.file={meps / 'labels' / 'admission.parquet'}")
    yield timed("run (meps_icd9 with one label table, checked)", "meps", "run", *source, *labels)
    yield timed("score (its list)", "meps", "score", "--out", "meps.parquet")

    small, large = (Path(scratch().name, name) for name in ("risk-small", "risk-large"))
    write_population(SyntheticSettings(patients=20_000, seed=SEED), small)
    write_population(SyntheticSettings(patients=patients, years=2, seed=SEED), large)
    model = Path(scratch().name, "risk-export", "model")
    _command("risk", "run", "--no-checks", "--source", "claims", "--input", small, *STUDY)
    _command("risk", "export", "--out", model.parent)
    new = ("--model", model, "--source", "claims", "--input", large, "--task", "cll")
    row = timed(
        f"score --model ({patients:,} people)", "risk", "score", *new, "--out", "all.parquet"
    )
    listed = len(duckdb.read_parquet(str(Path(scratch().name, "all.parquet"))))
    yield row | {"result": f"{listed / float(row['seconds']):,.0f} listed people a second"}
    yield from _one_patient(small, model)


def _one_patient(extract: Path, folder: Path) -> Iterator[Row]:
    claims, providers, patients = (
        pd.read_parquet(extract / f"{name}.parquet") for name in ("claims", "providers", "patients")
    )
    patients = patients[patients.patient_id.isin(claims.patient_id)].head(51)
    events = claims.merge(providers, "left").merge(patients[["patient_id", "birth_date", "sex"]])
    model = RiskModel.load(folder, "cll")
    model.save(alone := Path(scratch().name, "risk-alone"))
    served, seconds = through_mlflow(alone, "cll"), {"Python": [], "the pyfunc": []}
    for _, own in events.assign(prediction_time=SNAPSHOT).groupby("patient_id"):
        sample = own[["patient_id", "prediction_time", "birth_date", "sex"]].head(1)
        bare = own.drop(columns=sample.columns[1:])
        for way, call in (
            ("Python", partial(model.predict, bare, sample)),
            ("the pyfunc", partial(served.predict, own)),
        ):
            started = time.perf_counter()
            call()
            seconds[way].append(time.perf_counter() - started)
    for way, each in seconds.items():
        yield {
            "": f"one patient's risk through {way}",
            "result": f"{1000 * np.median(each):.0f} ms",
        }
