"""Whatever goes wrong, the last good result stays whole and the next run completes."""

import errno
import multiprocessing
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import dagster as dg
import pyarrow.csv
import pytest
from click.testing import CliRunner
from sqlalchemy.exc import OperationalError

from me2vec_pipeline.cli import main
from me2vec_pipeline.defs.instance import open_instance
from me2vec_pipeline.defs.io_manager import StoreIOManager
from me2vec_pipeline.storage import sql, store
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import find_result, publish
from me2vec_pipeline.tracking import client
from me2vec_pipeline_tests.helpers import (
    ME2VEC,
    cli,
    communities,
    free_port,
    listening,
    refusal,
    vectors,
    wait_for,
)


def killed_in(stage, arguments):
    """Run a command, but be killed once a stage has written its files and not yet published them."""
    write, connect = store.write_json, client.connect

    def die(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    def dying_write(path, value):
        (die if path.parent.name.startswith(f"{stage}-") else write)(path, value)

    def dying_client(home):
        connected = connect(home)
        connected.log_text = die
        return connected

    store.write_json = dying_write
    if stage == "mlflow":
        client.connect = dying_client
    main(arguments)


class Project:
    def __init__(self, folder):
        self.folder, self.home = folder, Home(folder / "home")
        self.run = [
            "run",
            "--source",
            "claims",
            "--input",
            str(folder / "claims.csv"),
            "--home",
            str(self.home.root),
            "--no-checks",
            "--set",
            "dimensions=16",
            "--set",
            "patients.encoder_steps=10",
        ]

    def write(self, seed):
        communities(seed=seed).to_csv(self.folder / "claims.csv", index=False)

    def export(self):
        cli("export", "--home", self.home.root, "--out", self.folder / "out")
        return [
            vectors(self.folder / "out" / f"{name}.parquet")[1].tolist()
            for name in ("services", "doctors", "patients")
        ]

    def mlflow_runs(self):
        runs = client.connect(self.home)
        return runs.search_runs([runs.get_experiment_by_name("me2vec/claims").experiment_id])


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("first"))
    project.write(0)
    cli(*project.run)
    return project.folder


@pytest.fixture
def project(first_run, tmp_path):
    return Project(shutil.copytree(first_run, tmp_path / "project"))


def test_a_kill_in_each_stage(project):
    processes = multiprocessing.get_context("forkserver")  # which imports the libraries once
    ours = (
        "training.steps",
        "defs.launch",
        "embedding.patients.encoder_fit",
        "reporting.maps",
    )
    preloaded = [__name__, "mlflow", "sklearn.manifold", *(f"me2vec_pipeline.{m}" for m in ours)]
    processes.set_forkserver_preload(preloaded)
    good = project.export()
    project.write(1)
    earlier = set(project.home.root.glob("store/*"))
    for stage in (
        "records",
        "cohort",
        "samples",
        "service_embeddings",
        "doctor_embeddings",
        "patient_embeddings",
        "model",
        "mlflow",
    ):
        for made in set(project.home.root.glob(f"store/{stage}-*")) - earlier:
            shutil.rmtree(made)  # beside the stage in which the last run was killed
        killed = processes.Process(target=killed_in, args=(stage, project.run))
        killed.start()
        killed.join()
        assert killed.exitcode == -signal.SIGKILL
        assert (project.export() == good) == (stage != "mlflow")  # by then the result is published
    cli(*project.run)
    assert [run.info.status for run in project.mlflow_runs()] == ["FINISHED"] * 3
    assert all("loss/doctor_embeddings" in run.data.metrics for run in project.mlflow_runs())
    assert not list(project.home.root.glob("drafts/*"))
    with open_instance(project.home) as instance:
        statuses = [run.status for run in instance.get_runs()]
    assert (
        statuses.count(dg.DagsterRunStatus.FAILURE) == 8
        and statuses.count(dg.DagsterRunStatus.SUCCESS) == 2
    )


@pytest.mark.parametrize("writes", [4, 24])
def test_a_full_disk(project, monkeypatch, writes):
    good, left = project.export(), iter(range(writes))

    def full(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    project.write(1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left on device" in refusal(*project.run)
    assert project.export() == good
    cli(*project.run)
    assert project.export() != good


def in_duckdb(*_, **__):
    with sql.connect() as db:
        db.execute("COPY (FROM range(99999)) TO '/dev/full' (FORMAT csv, USE_TMP_FILE false)")


def in_arrow(*_, **__):
    pyarrow.csv.write_csv(pyarrow.table({"a": range(99999)}), "/dev/full")


def in_sqlite(*_, **__):
    with closing(sqlite3.Connection(":memory:")) as db:
        db.executescript("PRAGMA max_page_count = 1; CREATE TABLE a (b)")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("owner", "name", "full"),
    [
        (sqlite3, "connect", in_sqlite),
        (StoreIOManager, "handle_output", in_arrow),
        (store, "write_json", in_duckdb),
    ],
    ids=["opening Dagster's database", "between two steps", "in a step"],
)
def test_a_full_disk_during_the_first_score(finished, tmp_path, monkeypatch, owner, name, full):
    home = Home(shutil.copytree(finished["home"], tmp_path / "home"))
    unscored = find_result(home).manifest
    shutil.rmtree(home.root / "store" / unscored["steps"].pop("risk_list"))
    del unscored["steps"]["risk_models"]
    publish(home, "results", unscored)
    monkeypatch.setattr(owner, name, full)
    assert "The disk is full" in refusal("score", "--home", home.root, "--out", tmp_path / "a.csv")
    assert find_result(home).manifest == unscored


def test_a_disk_too_full_for_dagster_to_record_the_failure(project, monkeypatch):
    def full(*_, **__):
        raise OperationalError("INSERT", None, Exception("database or disk is full"))

    with monkeypatch.context() as patch:
        patch.setattr(dg.DagsterInstance, "handle_new_event", full)
        said = CliRunner().invoke(main, project.run, catch_exceptions=False).output
    assert said.startswith("Error: The disk is full") and said.count("\n") == 1
    cli(*project.run)
    with open_instance(project.home) as instance:
        assert [run.status.value for run in instance.get_runs()] == [
            "SUCCESS",
            "FAILURE",
            "SUCCESS",
        ]


def test_two_runs_of_one_partition_at_once_in_a_new_home(project):
    good, run = project.export(), [*project.run, "--home", str(project.folder / "shared")]
    runs = [
        subprocess.Popen(
            [ME2VEC, *run], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        for _ in range(2)
    ]
    output = "".join(process.communicate()[0] for process in runs)
    assert [process.returncode for process in runs] == [0, 0], output
    assert output.count("patient embeddings ...") == 1
    project.home = Home(project.folder / "shared")
    assert project.export() == good
    assert [run.info.status for run in project.mlflow_runs()] == ["FINISHED"] * 2


def test_an_mlflow_server_that_is_away(project, monkeypatch):
    port, uri = free_port(), client.tracking_uri(project.home)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    checked = [option for option in project.run if option != "--no-checks"]
    cli(*checked)
    metrics = find_result(project.home).metrics
    assert metrics and len(list(project.home.root.glob("outbox/*"))) == 1

    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--backend-store-uri",
        uri,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(command, cwd=project.folder, env=environment, start_new_session=True)
    try:
        wait_for(lambda: listening(port))
        cli(*project.run)
        runs = project.mlflow_runs()
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert [run.info.status for run in runs] == ["FINISHED"] * 3
    assert metrics.items() <= runs[1].data.metrics.items()
