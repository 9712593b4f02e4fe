"""Small inputs, and ways to run the product on them."""

import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

from me2vec_pipeline.cli import main
from me2vec_pipeline.cohorts import cohort
from me2vec_pipeline.cohorts.samples import build_samples
from me2vec_pipeline.config import nest, resolve, resolve_model
from me2vec_pipeline.sources import records
from me2vec_pipeline.sources.reading.tables import Frame
from me2vec_pipeline.storage import sql

ROOT = Path(__file__).parents[1]
ME2VEC = str(Path(sys.executable).with_name("me2vec"))
SMALL = (
    "--set",
    "dimensions=32",
    "--set",
    "evaluation.folds=3",
    "--set",
    "evaluation.resamples=100",
)


def cli(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def refusal(*arguments):
    """The one message of a command that must fail."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 1, result.output
    assert "Traceback" not in result.output
    (message,) = [line for line in result.stderr.splitlines() if line.startswith("Error: ")]
    return message


def model_settings(preset="default", **values):
    """Keywords spell a dot as two underscores."""
    return resolve_model(preset, nest({"dimensions": 16} | _dotted(values)))


def _dotted(values):
    return {name.replace("__", "."): value for name, value in values.items()}


@contextmanager
def loaded(source, location, as_of=None, **values):
    """A database with the records, cohort and samples of some input, and the account of its rows."""
    is_frame = isinstance(location, pd.DataFrame)
    settings = resolve(
        nest({"source": source, "input": "frame" if is_frame else str(location)} | _dotted(values))
    )
    tables = (
        [Frame("events", location)] if is_frame else records.input_tables(settings, str(location))
    )
    with sql.connect() as db:
        quality = records.load_records(db, tables, settings)
        cohort.open_snapshot(db, as_of)
        cohort.build_cohort(db, settings)
        yield db, quality, settings


def events_of(source, location, **values):
    with loaded(source, location, **values) as (db, _, _):
        query = """SELECT patient_id, time::VARCHAR, service_id, doctor_id
                   FROM record_events JOIN record_services USING (service) ORDER BY ALL"""
        return db.sql(query).fetchall()


def study(source, location, as_of=None, **values):
    """The journeys, samples and attrition of some input."""
    with loaded(source, location, as_of, **values) as (db, _, settings):
        attrition = build_samples(db, settings)[1]["attrition"]
        return cohort.journeys_in(db, source), db.sql("FROM samples").df(), attrition


def journeys_of(events):
    return study("claims", events, reading__keep_time=True)[0]


def communities(patients=150, groups=3, seed=0):
    """Claims in which each group of patients mostly keeps to its own codes and doctors."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patients), 24)
    group = np.where(
        rng.random(len(patient)) < 0.93, patient % groups, rng.integers(groups, size=len(patient))
    )
    return pd.DataFrame(
        {
            "patient_id": [f"p{number:03}" for number in patient],
            "date": np.datetime64("2020-01-01")
            + rng.integers(40, size=len(patient)).astype("m8[D]"),
            "code": [
                f"g{g}_{n}" for g, n in zip(group, rng.integers(14, size=len(group)), strict=True)
            ],
            "doctor_id": [
                f"d{g}_{(p + n) % 12:02}"
                for g, p, n in zip(
                    group, patient // groups, rng.integers(4, size=len(group)), strict=True
                )
            ],
            "specialty": [f"specialty {g}" for g in group],
        }
    )


def write_tables(folder, **tables):
    folder.mkdir(exist_ok=True)
    for name, lines in tables.items():
        (folder / f"{name}.csv").write_text(
            "\n".join(line.strip() for line in lines.strip().splitlines()) + "\n"
        )
    return folder


def write_eicu(folder, stays, care=(), diagnoses=None):
    """`stays`: (id, hospital stay, minutes from the hospital admission, minutes in the unit, type,
    visit number, discharge location). Each gets one diagnosis at minute 5 unless told otherwise."""
    folder.mkdir(exist_ok=True)
    columns = [
        "patientunitstayid",
        "patienthealthsystemstayid",
        "start",
        "unitdischargeoffset",
        "unitstaytype",
        "unitvisitnumber",
        "unitdischargelocation",
    ]
    patient = pd.DataFrame(stays, columns=columns)
    died = patient.unitdischargelocation == "Death"
    patient = patient.assign(
        hospitaladmitoffset=-patient.start,
        uniquepid="person-" + patient.patienthealthsystemstayid.astype(str),
        hospitaldischargeyear=2014 + patient.patienthealthsystemstayid % 2,
        age="> 89",
        unitdischargestatus=np.where(died, "Expired", "Alive"),
        hospitaldischargestatus=np.where(
            died.groupby(patient.patienthealthsystemstayid).transform("any"), "Expired", "Alive"
        ),
    )
    diagnoses = diagnoses or [(stay[0], 5, "heart|failure") for stay in stays]
    tables = {
        "patient": patient,
        "diagnosis": pd.DataFrame(
            diagnoses, columns=["patientunitstayid", "diagnosisoffset", "diagnosisstring"]
        ),
        "admissionDx": pd.DataFrame(
            columns=["patientunitstayid", "admitdxenteredoffset", "admitdxpath"]
        ),
        "treatment": pd.DataFrame(
            columns=["patientunitstayid", "treatmentoffset", "treatmentstring"]
        ),
        "carePlanCareProvider": pd.DataFrame(
            list(care),
            columns=[
                "patientunitstayid",
                "careprovidersaveoffset",
                "specialty",
                "managingphysician",
            ],
        ),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def icu_tables(stays=240, seed=0):
    """Random arguments for `write_eicu`, in which illness, specialty and outcome go together."""
    rng, organs = np.random.default_rng(seed), ["heart", "lung", "brain"]
    listed, care, diagnoses = [], [], []
    for stay in range(stays):
        organ, minutes = stay % 3, int(rng.integers(1500, 9000))
        location = "Death" if rng.random() < (0.1, 0.2, 0.7)[organ] else "Floor"
        listed.append((stay, stay, 0, minutes, "admit", 1, location))
        diagnoses += [
            (stay, int(t), f"{organs[organ]}|finding {rng.integers(9)}")
            for t in [0, *rng.integers(minutes, size=14)]
        ]
        if stay % 10:
            care.append((stay, 10, f"{organs[organ]} medicine", "Managing"))
        care += [
            (stay, 2000, f"{organs[organ]} surgery", "Consulting"),
            (stay, 2500, f"consultant {rng.integers(4)}", "Consulting"),
        ][: stay % 4]
    return listed, care, diagnoses


def vectors(path):
    table = pd.read_parquet(path)
    return table, np.stack(table.embedding)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return found


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
