"""Nothing leaves the machine, and nothing about a patient leaves the patient-level files."""

import json
import os
import signal
import subprocess
import time
import urllib.request

import pandas as pd
import pytest

from me2vec_pipeline_tests.helpers import ME2VEC, SMALL, cli, free_port, listening, wait_for

MARK = "Zq7Marked"
# Loaded by every Python process. It notes, and stops, any attempt to reach beyond loopback.
WATCHER = """
import os, sys
def watch(event, arguments):
    host = None
    if event in ("socket.connect", "socket.bind", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    if host is not None:
        with open(os.environ["WATCHED"], "a") as log:
            print(event, host, file=log)
        if host not in ("127.0.0.1", "localhost", "::1"):
            raise OSError("beyond loopback")
sys.addaudithook(watch)
"""


@pytest.fixture(scope="module")
def watched(tmp_path_factory, claims):
    """A home in which one patient's id, and a code, a word and a doctor of theirs alone, are marked."""
    folder = tmp_path_factory.mktemp("watched")
    (folder / "in").mkdir()
    patient = pd.read_csv(claims / "admissions.csv", dtype=str).patient_id.mode()[0]
    for path in claims.glob("*.csv"):
        (folder / "in" / path.name).write_text(
            path.read_text().replace(f"\n{patient},", f"\n{MARK},")
        )
    with (folder / "in" / "claims.csv").open("a") as file:
        file.write(
            f"{MARK},2017-01-01,LOCAL,{MARK}code,{MARK}doctor,1\n{MARK},2017-02-30,LOCAL,a,,1\n{MARK},ragged\n"
        )
    (folder / "sitecustomize.py").write_text(WATCHER)
    # MLflow turns its telemetry off by itself under pytest and CI, which would hide a fault.
    kept = {
        name: os.environ[name] for name in ("PATH", "HOME", "OMP_NUM_THREADS") if name in os.environ
    }
    environment = kept | {
        "PYTHONPATH": str(folder),
        "WATCHED": str(folder / "sockets"),
        "ME2VEC_HOME": str(folder / "home"),
    }
    run = subprocess.run(
        [ME2VEC, "run", "--source", "claims", "--input", folder / "in", *SMALL],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return folder, environment, run.stdout + run.stderr


def test_a_marked_patient_is_in_no_log_record_report_or_model(watched):
    folder, _, output = watched
    cli("report", "--home", folder / "home", "--out", folder / "report.html")
    cli("export", "--home", folder / "home", "--out", folder / "out")
    assert MARK in set(pd.read_parquet(folder / "out" / "patients.parquet").patient_id)
    assert "line" in output and MARK.lower() not in output.lower()

    shared = [
        folder / "report.html",
        folder / "out" / "metrics.json",
        *(folder / "out" / "model").iterdir(),
    ]
    shared += [
        path
        for path in (folder / "home").rglob("*")
        if path.is_file() and ("store" not in path.parts or path.suffix == ".json")
    ]
    assert {"mlflow.db", "runs.db", "services.parquet"} <= {path.name for path in shared}
    for path in shared:
        content = (
            pd.read_parquet(path).to_csv().encode()
            if path.suffix == ".parquet"
            else path.read_bytes()
        )
        assert MARK.lower().encode() not in content.lower(), path


def test_a_run_and_the_ui_stay_on_loopback(watched):
    folder, environment, _ = watched
    port, mlflow_port = free_port(), free_port()
    ui = subprocess.Popen(
        [ME2VEC, "ui", "--port", str(port), "--mlflow-port", str(mlflow_port)], env=environment
    )
    try:
        wait_for(lambda: listening(port) and listening(mlflow_port))
        query = json.dumps(
            {
                "query": "{ assetNodes { assetKey { path } } runsOrError { ... on Runs { results { status } } } }"
            }
        )
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/graphql", query.encode(), {"Content-Type": "application/json"}
        )
        answer = json.load(urllib.request.urlopen(request))["data"]
        assert {"assetKey": {"path": ["claims", "patient_embeddings"]}} in answer["assetNodes"]
        assert answer["runsOrError"]["results"] == [{"status": "SUCCESS"}]
        url = f"http://127.0.0.1:{mlflow_port}/api/2.0/mlflow/experiments/search?max_results=9"
        assert "me2vec/claims" in urllib.request.urlopen(url).read().decode()
        time.sleep(3)  # telemetry is sent from background threads
    finally:
        ui.send_signal(signal.SIGTERM)
        assert ui.wait(60) == 0
    assert not listening(port) and not listening(mlflow_port)
    hosts = {line.split()[1] for line in (folder / "sockets").read_text().splitlines()}
    assert "127.0.0.1" in hosts and hosts <= {"127.0.0.1", "localhost", "::1"}
