"""Nothing leaves the machine, and nothing about a patient leaves the patient-level files."""

import io
import itertools
import json
import logging
import os
import re
import signal
import subprocess
import time
import urllib.request

import pandas as pd
import pyarrow.parquet as pq
import pytest

from me2vec_pipeline.config import SyntheticSettings
from me2vec_pipeline.synthetic import write_population
from me2vec_pipeline_tests.helpers import (
    ME2VEC,
    ROOT,
    SMALL,
    cli,
    communities,
    free_port,
    icu_tables,
    listening,
    wait_for,
    write_eicu,
)

LENIENT = ("--set", "reading.max_unreadable_share=0.9")  # a marker is no date or number
MARK = "zqxvk"  # followed by the column's name; short enough to survive stemming
PATIENT_COLUMNS = ("patient_id", "person_id", "subject_id", "patientunitstayid", "DESYNPUF_ID")
# Columns that the generated tables lack. Only the planted rows fill them.
FURTHER = {
    "claims": {"claims": "description specialty code_version value claim_status note"},
    "omop": {
        "condition_occurrence": "condition_source_value condition_source_concept_id",
        "drug_exposure": "drug_source_value sig",
    },
    "meds": {"0": "text_value"},
    "eicu": {"patient": "gender hospitalid"},
    "synpuf": {},
}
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


def write_source(source, folder, patients=60):
    folder.mkdir()
    if source == "eicu":
        write_eicu(folder, *icu_tables(60))
        orders = {"patientunitstayid": range(60), "drugorderoffset": 9, "drughiclseqno": 77}
        orders |= {"drugname": None, "drugordercancelled": "No"}
        pd.DataFrame(orders).to_csv(folder / "medication.csv", index=False)
    elif source == "synpuf":
        events = communities(60)
        claims = {"DESYNPUF_ID": events.patient_id, "CLM_ID": events.index}
        claims |= dict.fromkeys(("CLM_FROM_DT", "CLM_THRU_DT"), events.date.dt.strftime("%Y%m%d"))
        claims |= {"ICD9_DGNS_CD_1": events.code, "HCPCS_CD_1": "99213"}
        claims |= {"PRF_PHYSN_NPI_1": events.doctor_id}
        pd.DataFrame(claims).to_csv(folder / "Carrier_Claims.csv", index=False)
    else:
        population = SyntheticSettings(patients=patients, doctors=20 + patients // 10, services=400)
        write_population(population, folder, source, "csv" if source != "meds" else "parquet")
    if source == "claims":  # so that the rows' text is all that there is
        (folder / "codes.csv").unlink()
        (folder / "providers.csv").unlink()


def plant(source, folder):
    """Put a marker in each column of one person's rows: alone, and behind a common value."""
    rows = itertools.count()
    for path in sorted(folder.rglob("*.*")):
        is_csv = path.suffix == ".csv"
        table = pd.read_csv(path, dtype=str) if is_csv else pd.read_parquet(path)
        who = next((name for name in PATIENT_COLUMNS if name in table), None)
        if who is None or table.empty:  # a dictionary
            continue
        texts = [name for name in table if is_csv or table[name].dtype == "str"]
        names = [*texts, *FURTHER[source].get(path.stem, "").split()]
        if table[who].is_unique:  # a second row would be a conflict, so each marks another person
            for name in names:
                table.loc[next(rows) % len(table), name] = f"{MARK}{name}"
        else:
            theirs = table[table[who] == table[who].mode()[0]].tail(12)
            alone = [theirs.assign(**{name: f"{MARK}{name}"}) for name in names]
            behind = [theirs[:1].assign(**{n: theirs[n][:1] + f" {MARK}{n}"}) for n in texts]
            table = pd.concat([*alone, *behind, table])
        table.to_csv(path, index=False) if is_csv else table.to_parquet(path, index=False)


def uncompressed(path):
    sink = io.BytesIO()
    pq.write_table(pq.read_table(path), sink, compression="none")
    return sink.getvalue()


def assert_nothing_leaked(folder, printed, exported=()):
    """Only the store's tables may hold a marker. Its summaries and models are shown and copied."""
    home, report = folder / "home", folder / "report.html"
    cli("report", "--home", home, "--out", report)
    contents, stored = {"the terminal": printed.encode()}, b""
    for path in filter(lambda path: path.is_file(), [report, *exported, *home.rglob("*")]):
        content = uncompressed(path) if path.suffix == ".parquet" else path.read_bytes()
        in_model = any((parent / "model.json").exists() for parent in path.parents)
        if path.is_relative_to(home / "store") and path.suffix != ".json" and not in_model:
            stored += content
        else:
            contents[str(path.relative_to(folder))] = content
    names = {place.rpartition("/")[2] for place in contents}
    assert {"mlflow.db", "runs.db", "services.parquet", "summary.json"} <= names
    marker = re.compile(MARK.encode() + rb"[a-z_]{1,30}", re.IGNORECASE)
    assert len(set(marker.findall(stored))) >= 2
    leaks = {place: set(marker.findall(content)) for place, content in contents.items()}
    assert not {place: marks for place, marks in leaks.items() if marks}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A checked run on marked claims, in a process whose sockets are watched."""
    folder = tmp_path_factory.mktemp("watched")
    write_source("claims", folder / "in", 600)
    plant("claims", folder / "in")
    with (folder / "in" / "claims.csv").open("a") as file:
        file.write(f"{MARK}ragged,row\n")
    (folder / "in" / "headless.csv").write_text(f"{MARK}id,2017-01-01,{MARK}_code\n" * 3)
    (folder / "sitecustomize.py").write_text(WATCHER)
    # MLflow turns its telemetry off by itself under pytest and CI, which would hide a fault.
    kept = {
        name: os.environ[name] for name in ("PATH", "HOME", "OMP_NUM_THREADS") if name in os.environ
    }
    environment = kept | {
        "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)]),
        "WATCHED": str(folder / "sockets"),
        "ME2VEC_HOME": str(folder / "home"),
    }
    run = subprocess.run(
        [ME2VEC, "run", "--source", "claims", "--input", folder / "in", *SMALL, *LENIENT],
        env=environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return folder, environment, run.stdout + run.stderr


def test_one_persons_claims_are_in_no_log_record_report_or_model(watched):
    folder, _, printed = watched
    assert "line" in printed
    cli("export", "--home", folder / "home", "--out", folder / "out")
    exported = [*folder.glob("out/*.json"), *folder.glob("out/*model/**/*")]
    assert_nothing_leaked(folder, printed, exported)


@pytest.mark.parametrize("source", ["omop", "meds", "eicu", "synpuf"])
def test_nor_is_one_persons_text_of_another_source(source, tmp_path, caplog):
    caplog.set_level(logging.INFO, "me2vec_pipeline")
    write_source(source, tmp_path / "in")
    plant(source, tmp_path / "in")
    options = ("--source", source, "--input", tmp_path / "in", "--home", tmp_path / "home")
    printed = cli("run", *options, "--no-checks", *SMALL, *LENIENT)
    assert_nothing_leaked(tmp_path, printed + caplog.text)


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
