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
import pandas as pd
import pytest
import yaml
from filelock import FileLock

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


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs Docker Compose")
@pytest.mark.parametrize(("profiles", "broker"), [("", ""), ("workers", "redis://redis:6379/0")])
def test_docker_compose_accepts_the_file(tmp_path, profiles, broker):
    given = {"POSTGRES_PASSWORD": "a", "ME2VEC_INPUT": str(tmp_path), "COMPOSE_PROFILES": profiles}
    command = ["docker-compose", "config", "--format", "json"]
    found = json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | given))
    assert ("worker" in found["services"]) == bool(profiles)
    assert found["services"]["code"]["environment"]["ME2VEC_CELERY_BROKER"] == broker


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
    for month in (2, 3):  # with enough bytes for a shard each
        claims = months(month, 1).assign(remark="." * 20)
        claims.to_csv(tmp_path / "input" / f"claims_{month}.csv", index=False)
    people = [f"p{number:03}" for number in range(240)]
    labels = pd.DataFrame(
        {"patient_id": people, "prediction_time": "2020-02-20", "label": [0, 0, 1] * 80}
    )
    labels.to_csv(tmp_path / "input" / "labels.csv", index=False)
    (tmp_path / "input" / "me2vec.toml").write_text(
        'source = "claims"\ninput = "."\nperiod = "month"\ndimensions = 16\n'
        "cohort.shard_events = 4000\npatients.encoder_steps = 10\n"
        'labels = {file = "labels.csv", horizon_days = 7}\n'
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

    def runs():
        return ask(RUNS)["runsOrError"]["results"]

    def have_ended(count):
        statuses = [run["status"] for run in runs()]
        return statuses.count("SUCCESS") + statuses.count("FAILURE") == count and statuses

    def shards_begun(step):
        """The worker of each shard that was started, by the shard's number."""
        time.sleep(0.4)
        events = (e for run in runs() for e in ask(EVENTS, run=run["id"])["logsForRun"]["events"])
        return {
            (int(shard[1]), entry["text"])
            for event in events
            if (shard := re.search(rf"{step}__shard\[(\d+)", event.get("stepKey") or ""))
            for entry in event.get("metadataEntries", ())
            if entry["label"] == "Celery worker"
        }

    def wait_for_both_workers(step):
        wait_for(lambda: len({worker for _, worker in shards_begun(step)}) > 1)

    def first_shard(step):
        """Its lock. While that is held, its worker stays in the middle of it."""
        prepared = wait_for(lambda: list(home.root.glob(f"locks/{step}-*.prepared")), 400)
        return Store(home).lock(prepared[0].with_suffix(".0").name)

    def backfill(job, keys):
        selector = {"partitionSetName": f"{job}_partition_set", "repositorySelector": repository}
        launched = ask(LAUNCH, p={"selector": selector, "partitionNames": keys})
        assert launched["launchPartitionBackfill"]["__typename"] == "LaunchBackfillSuccess"

    home, partitions = Home(tmp_path / "me2vec").create(), ["2020-02-29", "2020-03-28"]
    repository = {"repositoryName": "__repository__", "repositoryLocationName": "me2vec"}
    for key in partitions:
        ask(ADD_PARTITION, r=repository, k=key)
    with FileLock(Store(home).staging("claims", "records") / ".checksums.json"):
        backfill("claims_unchecked", partitions)
        wait_for_both_workers("records")
    for step in ("cohort", "patient_embeddings"):
        with first_shard(step):
            wait_for_both_workers(step)
    assert wait_for(lambda: have_ended(2), 400) == ["SUCCESS"] * 2

    backfill("claims_risk", partitions[1:])
    with first_shard("risk_list"):
        wait_for_both_workers("risk_list")
        stop(stack["workers"][dict(shards_begun("risk_list"))[0]])
    time.sleep(3)  # until the broker may hand its step out again
    stack["start_worker"]("restarted@here")
    assert wait_for(lambda: have_ended(3), 400) == ["SUCCESS"] * 3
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
        tracked = client.search_runs([client.get_experiment_by_name("me2vec/claims").experiment_id])
    ended = sorted((run.data.tags["partition"], run.info.status) for run in tracked)
    assert ended == [(key, "FINISHED") for key in (*partitions, partitions[1])]

    config, snapshot = tmp_path / "input" / "me2vec.toml", ("--as-of", partitions[1])
    cli("run", "--config", config, *snapshot, "--no-checks", "--home", tmp_path / "local")
    results = []
    for name in ("me2vec", "local"):
        chosen, out = ("--home", tmp_path / name, *snapshot), tmp_path / f"{name}-out"
        cli("export", *chosen, "--out", out)
        cli("score", *chosen, "--out", tmp_path / f"{name}.csv")
        found = [vectors(out / f"{n}.parquet")[1] for n in ("services", "doctors", "patients")]
        results.append([*found, (tmp_path / f"{name}.csv").read_text().splitlines()])
    assert len(results[0][-1]) > 200
    np.testing.assert_equal(*results)
