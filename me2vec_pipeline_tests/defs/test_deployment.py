"""The compose file's commands, settings and health checks, run as plain processes on loopback."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest
import yaml

from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.store import Store
from me2vec_pipeline.tracking.client import connect
from me2vec_pipeline_tests.defs.test_snapshots import months
from me2vec_pipeline_tests.helpers import ROOT, cli, free_port, listening, vectors, wait_for

COMPOSE = (ROOT / "docker-compose.yml").read_text()
POSTGRES = next(Path("/usr/lib/postgresql").glob("*/bin"), None)
LAUNCH = "mutation($p: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $p) { __typename } }"
ADD_PARTITION = """mutation($r: RepositorySelector!, $k: String!) {
  addDynamicPartition(repositorySelector: $r, partitionsDefName: "claims_snapshots", partitionKey: $k) { __typename }
}"""
RUNS = "{ runsOrError { ... on Runs { results { id status } } } }"
EVENTS = """query($run: ID!) { logsForRun(runId: $run) { ... on EventConnection { events {
  __typename ... on MessageEvent { stepKey }
  ... on EngineEvent { metadataEntries { label ... on TextMetadataEntry { text } } }
} } } }"""


def test_the_compose_file_is_closed_by_default():
    services = yaml.safe_load(COMPOSE)["services"]
    assert all("healthcheck" in service for service in services.values())
    assert all(
        port.startswith("127.0.0.1:")
        for service in services.values()
        for port in service.get("ports", [])
    )
    assert all(
        volume.endswith(":ro")
        for service in services.values()
        for volume in service.get("volumes", [])
        if ":/input" in volume
    )
    assert [name for name, service in services.items() if "build" in service] == ["mlflow"]
    assert services["postgres"]["environment"]["POSTGRES_PASSWORD"].startswith(
        "${POSTGRES_PASSWORD:?"
    )


def on_this_machine(folder, ports):
    """The compose file with its variables filled in, and its hosts, ports and mounts made local."""
    text = re.sub(r"\$\{\w+:[+-]([^}]*)\}", r"\1", COMPOSE.replace("SECONDS:-900", "SECONDS:-3"))
    text = re.sub(r"\$\{\w+:\?[^}]*\}", "chosen", text)
    text = re.sub(
        r"(?<=[@/])(postgres|mlflow|redis)(?=:\d)|(?<=HOST: )\w+|0\.0\.0\.0", "127.0.0.1", text
    )
    text = re.sub(r"\b(3000|4000|5000|5432|6379)\b", lambda found: str(ports[found[1]]), text)
    return yaml.safe_load(
        re.sub(r"(?<=[ =])/(me2vec|input|artifacts)\b", lambda found: str(folder / found[1]), text)
    )


@pytest.fixture
def stack(tmp_path):
    if not (POSTGRES and shutil.which("redis-server")):
        pytest.skip("needs Postgres and Redis from Debian's packages")
    ports = {port: free_port() for port in ("3000", "4000", "5000", "5432", "6379")}
    compose = on_this_machine(tmp_path, ports)
    (tmp_path / "input").mkdir()
    months(2, 3).to_csv(tmp_path / "input" / "claims.csv", index=False)
    (tmp_path / "input" / "me2vec.toml").write_text(
        'source = "claims"\ninput = "."\nperiod = "month"\ndimensions = 16\n'
        "cohort.shard_events = 2000\npatients.encoder_steps = 10\n"
    )
    for name in ("dagster", "workspace"):
        (Home(tmp_path / "me2vec").folder("dagster") / f"{name}.yaml").write_text(
            compose["configs"][name]["content"]
        )
    path = os.pathsep.join([str(Path(sys.executable).parent), str(POSTGRES), os.environ["PATH"]])

    processes = []
    with ExitStack() as running:

        def start(name, command=None, **options):
            service = compose["services"][name]
            environment = (
                os.environ
                | {"PATH": path}
                | {
                    key: str(value)
                    for key, value in service.get("environment", {}).items()
                    if value
                }
            )
            options = {"env": environment, "cwd": tmp_path} | options
            process = subprocess.Popen(
                command or service["command"], start_new_session=True, **options
            )
            running.callback(stop, process)
            processes.append(process)
            return lambda: (
                subprocess.run(
                    service["healthcheck"]["test"][1:], capture_output=True, **options
                ).returncode
                == 0
            )

        data = Path(running.enter_context(tempfile.TemporaryDirectory()))
        owner = {"cwd": data} | (
            {"user": "nobody"} if os.geteuid() == 0 else {}
        )  # Postgres refuses root
        shutil.chown(data, owner.get("user", os.geteuid()))
        subprocess.run(
            [POSTGRES / "initdb", "-U", "me2vec", "--no-sync", data], check=True, **owner
        )
        wait_for(
            start(
                "postgres",
                [
                    "postgres",
                    "-D",
                    data,
                    "-k",
                    data,
                    "-h",
                    "127.0.0.1",
                    "-p",
                    str(ports["5432"]),
                    "-F",
                ],
                **owner,
            )
        )
        statements = [
            "-c",
            "CREATE DATABASE dagster",
            "-c",
            compose["configs"]["databases"]["content"],
        ]
        subprocess.run(
            [
                POSTGRES / "psql",
                "-h",
                data,
                "-p",
                str(ports["5432"]),
                "-U",
                "me2vec",
                "postgres",
                *statements,
            ],
            check=True,
        )
        checks = [
            start("redis", [*compose["services"]["redis"]["command"], "--bind", "127.0.0.1"]),
            start("mlflow"),
        ]
        for name, port in (("code", "4000"), ("webserver", "3000")):
            healthy = start(name)
            wait_for(lambda port=port: listening(ports[port]))
            wait_for(healthy)

        def start_worker(name):  # there is one host name here
            healthy = start(
                "worker", [*compose["services"]["worker"]["command"], f"--hostname={name}"]
            )
            workers[name] = processes[-1]
            return healthy

        workers = {}
        checks += [start("daemon"), start_worker("first@here")]
        start_worker("second@here")
        for healthy in checks:
            wait_for(healthy)
        yield ports | {"workers": workers, "start_worker": start_worker}


def stop(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGINT if process.args[0] == "postgres" else signal.SIGKILL)
    process.wait()


def test_a_backfill_on_celery_workers_of_which_one_is_killed_equals_a_local_run(
    stack, tmp_path, monkeypatch
):
    def ask(query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{stack['3000']}/graphql", body, {"Content-Type": "application/json"}
        )
        return json.load(urllib.request.urlopen(request))["data"]

    def finished_runs():
        runs = ask(RUNS)["runsOrError"]["results"]
        return (
            len(runs) == 2 and all(run["status"] in ("SUCCESS", "FAILURE") for run in runs) and runs
        )

    def shard_steps(run):
        """Each start of a shard with its worker, and the shards that have ended."""
        events = ask(EVENTS, run=run["id"])["logsForRun"]["events"]
        events = [
            event for event in events if "patient_embeddings__shard" in (event.get("stepKey") or "")
        ]
        started = [
            (event["stepKey"], entry["text"])
            for event in events
            for entry in event.get("metadataEntries", ())
            if entry["label"] == "Celery worker"
        ]
        return started, {
            e["stepKey"] for e in events if e["__typename"] == "ExecutionStepSuccessEvent"
        }

    def unfinished_third_shard():
        for run in ask(RUNS)["runsOrError"]["results"]:
            started, ended = shard_steps(run)
            waiting = [(step, worker) for step, worker in started if step not in ended]
            if len(ended) >= 2 and len(waiting) == 1 and waiting[0][0].endswith("[00002]"):
                return waiting[0][1]
        time.sleep(1)
        return None

    partitions, repository = (
        ["2020-02-29", "2020-03-31"],
        {"repositoryName": "__repository__", "repositoryLocationName": "me2vec"},
    )
    for key in partitions:
        ask(ADD_PARTITION, r=repository, k=key)
    selector = {
        "partitionSetName": "claims_unchecked_partition_set",
        "repositorySelector": repository,
    }
    assert (
        ask(LAUNCH, p={"selector": selector, "partitionNames": partitions})[
            "launchPartitionBackfill"
        ]["__typename"]
        == "LaunchBackfillSuccess"
    )
    # One shard's lock is held, so that its worker is surely in the middle of it when it is killed.
    home = Home(tmp_path / "me2vec")
    prepared = wait_for(lambda: list(home.root.glob("locks/patient_embeddings-*.prepared")), 400)[0]
    with Store(home).lock(prepared.with_suffix(".2").name):
        held_up = wait_for(unfinished_third_shard)
        stop(stack["workers"][held_up])
    time.sleep(3)  # until the broker may hand its step out again
    stack["start_worker"]("restarted@here")
    assert [run["status"] for run in wait_for(finished_runs, 400)] == ["SUCCESS"] * 2
    assert any(len({worker for _, worker in shard_steps(run)[0]}) > 1 for run in finished_runs())
    done = subprocess.run(
        ["redis-cli", "-p", str(stack["6379"]), "keys", "celery-task-meta-*"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert len(done.stdout.split()) >= 20  # the steps went through Celery

    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{stack['5000']}")
        client = connect(Home(tmp_path / "me2vec"))
        runs = client.search_runs([client.get_experiment_by_name("me2vec/claims").experiment_id])
    assert sorted((run.data.tags["partition"], run.info.status) for run in runs) == [
        (key, "FINISHED") for key in partitions
    ]

    cli(
        "run",
        "--config",
        tmp_path / "input" / "me2vec.toml",
        "--as-of",
        partitions[1],
        "--no-checks",
        "--home",
        tmp_path / "local",
    )
    for home in ("me2vec", "local"):
        cli(
            "export",
            "--home",
            tmp_path / home,
            "--as-of",
            partitions[1],
            "--out",
            tmp_path / f"{home}-out",
        )
    for name in ("services", "doctors", "patients"):
        np.testing.assert_array_equal(
            *(
                vectors(tmp_path / f"{home}-out" / f"{name}.parquet")[1]
                for home in ("me2vec", "local")
            )
        )
