"""Dagster's real daemon, with the sensor on, through files that come, change and go."""

import os
import signal
import subprocess
import sys

import pandas as pd

from me2vec_pipeline.defs.instance import dagster_home, open_instance
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import all_results
from me2vec_pipeline_tests.defs.test_snapshots import months
from me2vec_pipeline_tests.helpers import cli, wait_for

WITH_THE_SENSOR_ON = """
import dagster as dg
from me2vec_pipeline import build_definitions

defs = build_definitions()
for sensor in defs.sensors:
    sensor._default_status = dg.DefaultSensorStatus.RUNNING
"""


def test_results_follow_files_that_come_change_and_go(tmp_path):
    home, extra = Home(tmp_path / "home"), tmp_path / "in" / "extra.csv"
    claims = months(2, 2)[["patient_id", "date", "code"]].sample(frac=0.2, random_state=0)
    extra.parent.mkdir()
    claims.to_csv(tmp_path / "in" / "claims.csv", index=False)
    run = ("run", "--source", "claims", "--input", extra.parent, "--home", home.root, "--no-checks")
    run += ("--set", "patients.solver=closed_form")  # so that no run waits for torch
    cli(*run, "--set", "dimensions=12", "--as-of", "2020-02-29")
    cli(*run, "--set", "dimensions=8")

    def newcomers():
        return {
            result.manifest["partition"]: [
                patient
                for patient in pd.read_parquet(
                    result.step("cohort").folder / "patients.parquet"
                ).patient_id
                if patient.startswith("new")
            ]
            for result in all_results(home)
        }

    def deliver(patient, day):
        claims.head(5).assign(patient_id=patient, date=day).to_csv(tmp_path / "draft", index=False)
        (tmp_path / "draft").replace(extra)

    (tmp_path / "on.py").write_text(WITH_THE_SENSOR_ON)
    daemon = subprocess.Popen(
        [sys.executable, "-m", "dagster._daemon", "run", "-f", "on.py"],
        cwd=tmp_path,
        env=os.environ
        | {
            "ME2VEC_HOME": str(home.root),
            "DAGSTER_HOME": str(dagster_home(home)),
            "ME2VEC_SENSOR_SECONDS": "1",
        },
        start_new_session=True,
    )
    try:
        deliver("new1", "2020-03-10")
        wait_for(lambda: newcomers() == {"latest": ["new1"], "2020-02-29": []})
        deliver("new2", "2020-02-10")
        wait_for(lambda: newcomers() == {"latest": ["new2"], "2020-02-29": ["new2"]})
        extra.unlink()
        wait_for(lambda: newcomers() == {"latest": [], "2020-02-29": []})
    finally:
        os.killpg(daemon.pid, signal.SIGKILL)
        daemon.wait()
    dimensions = {
        r.manifest["partition"]: r.manifest["settings"]["dimensions"] for r in all_results(home)
    }
    assert dimensions == {"latest": 8, "2020-02-29": 12}
    with open_instance(home) as instance:
        assert instance.get_runs_count() == 2 + 5
