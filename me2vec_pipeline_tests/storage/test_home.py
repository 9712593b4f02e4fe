"""A home that is damaged, copied or used for trials still gives the right result, or says why not."""

import json
import shutil
import subprocess
import sys

import pytest

from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import find_for_report, find_result, publish
from me2vec_pipeline.storage.user_files import replacing_folder
from me2vec_pipeline.training import steps
from me2vec_pipeline_tests.helpers import cli, communities, refusal, vectors

AGAIN = ("run", "--dataset", "claims", "--no-checks", "--home")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    communities().to_csv(folder / "claims.csv", index=False)
    cli(
        *AGAIN,
        folder / "home",
        "--source",
        "claims",
        "--input",
        folder / "claims.csv",
        "--set",
        "dimensions=8",
    )
    return folder / "home", exported(folder / "home")


@pytest.fixture
def home(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "home")


def exported(home):
    cli("export", "--home", home, "--out", home.parent / "out")
    return vectors(home.parent / "out" / "patients.parquet")[1].tolist()


def zeroed(data):
    return data[:-200] + bytes(200)


def cut(data):
    return data[: len(data) // 2]


def test_each_damaged_file_is_noticed_and_the_next_run_rebuilds_it(original, home):
    result = find_result(Home(home))
    damages = [
        (next(result.step("patient_embeddings").folder.glob("patients*")), zeroed),
        (result.step("cohort").folder / "summary.json", cut),
        (result.step("model").folder / "vectors.safetensors", lambda data: b""),
        (result.path, cut),
    ]
    for path, damage in damages:
        whole = path.read_bytes()
        path.write_bytes(damage(whole))
        assert "me2vec run --dataset claims" in refusal(
            "export", "--home", home, "--out", home.parent / "out"
        )
        path.write_bytes(whole)
    others = [
        ("dagster/history/runs.db", cut),
        ("dagster/history/runs/index.db", lambda data: b""),
        ("home.json", cut),
    ]
    for path, damage in [*damages, *others]:
        (home / path).write_bytes(damage((home / path).read_bytes()))
    cli(*AGAIN, home)
    assert exported(home) == original[1]


def test_a_copied_home_never_writes_into_the_original(original, home):
    def files():
        return {path: path.stat().st_mtime_ns for path in original[0].rglob("*") if path.is_file()}

    before = files()
    assert "seed from 0 to 1" in cli(*AGAIN, home, "--set", "seed=1")
    assert files() == before and exported(home) != original[1]


def test_a_negative_control_replaces_neither_settings_nor_result(original, home):
    before = Home(home).datasets(), find_result(Home(home)).manifest
    assert "negative control" in cli(*AGAIN, home, "--set", "evaluation.shuffle_labels=true")
    assert (Home(home).datasets(), find_result(Home(home)).manifest) == before


def test_running_out_of_memory_gives_advice(home, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr(steps, "fit_services", exhausted)
    assert "reading.memory_limit_gb" in refusal(*AGAIN, home, "--set", "seed=2")


def test_a_password_in_the_input_is_stored_nowhere(tmp_path):
    url = "postgresql://me:Zqxsecret@127.0.0.1:1/claims"
    assert "Zqxsecret" not in refusal(
        "run", "--source", "claims", "--input", url, "--home", tmp_path
    )
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert any(path.suffix == ".db" for path in files)
    assert not [path for path in files if b"Zqxsecret" in path.read_bytes()]


def test_readers_get_the_result_that_was_meant(tmp_path):
    home = Home(tmp_path).create()

    def made(kind, partition, as_of, cohort="c", **more):
        manifest = {"dataset": "d", "partition": partition, "as_of": as_of, "settings": {}}
        return publish(
            home, kind, manifest | {"steps": {"cohort": cohort, "samples": "s"}} | more
        ).path

    compared = made("comparisons", "latest", "2020-06-30")
    latest = made("results", "latest", "2020-06-30", asked=True)
    made("results", "2019-03-31", "2019-03-31", "old")  # a backfill
    assert find_result(home).path == latest and find_for_report(home, None, None).path == compared
    made("results", "latest", "2020-07-31", "newer", asked=True)
    assert find_for_report(home, None, None).path == latest
    asked = made("results", "2019-06-30", "2019-06-30", asked=True)
    assert find_result(home).path == asked


def test_an_export_leaves_nothing_of_the_one_before_or_of_a_killed_one(original, tmp_path):
    out = tmp_path / "out"
    cli("export", "--home", original[0], "--out", out, "--format", "csv")
    killed = f"""import os, pathlib
from {replacing_folder.__module__} import replacing_folder
with replacing_folder(pathlib.Path({str(out)!r}), "me2vec export") as draft:
    (draft / "patients.csv").touch()
    os._exit(9)"""
    assert subprocess.run([sys.executable, "-c", killed], check=False).returncode == 9
    assert not [path for path in out.iterdir() if path.is_dir() and path.name.startswith(".")]
    (out / "notes.csv").touch()
    cli("export", "--home", original[0], "--out", out)
    assert [path.name for path in out.rglob("*.csv")] == ["notes.csv"]
    assert (
        json.loads((out / "contents.json").read_text())["model_of"]["patients.parquet"] == "model"
    )
