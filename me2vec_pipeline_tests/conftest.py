import os
import shutil
from pathlib import Path

import pytest
import sqlalchemy as sa
from dagster._core.storage.event_log.sqlite import sqlite_event_log

from me2vec_pipeline.garbage import collect_rarely
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.tracking import client
from me2vec_pipeline_tests.helpers import SMALL, cli

DATA = Path(os.environ.get("ME2VEC_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


# These mostly wait for servers. Started last, they would leave the other workers with nothing to do.
FIRST = ("test_deployment.py", "test_daemon.py")


def pytest_configure():
    collect_rarely()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in FIRST)


@pytest.fixture(scope="session", autouse=True)
def no_outside_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("MLFLOW_", "DAGSTER_", "ME2VEC_")) and name != "ME2VEC_TEST_DATA":
                patch.delenv(name)
        yield


@pytest.fixture(scope="session", autouse=True)
def ready_made_mlflow_store(no_outside_settings, tmp_path_factory):
    """Creating MLflow's tables takes seconds, so new homes of this process get a copy. Tests that
    run the command in another process still create them."""
    template, uri_of = Home(tmp_path_factory.mktemp("template")).create(), client.tracking_uri
    client.connect(template)

    def copied(home):
        if not (home.folder("mlflow") / "mlflow.db").exists():
            shutil.copy(template.root / "mlflow" / "mlflow.db", home.root / "mlflow")
        return uri_of(home)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "tracking_uri", copied)
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_event_log():
    """Dagster opens a new engine for each event, which is over a second a run. In this process
    they stay open until their instance closes. Commands in another process get Dagster's own."""
    engines = {}

    def engine_of(url, **_):
        if url not in engines:
            engine = engines[url] = sa.create_engine(url, connect_args={"timeout": 30})
            sa.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous=OFF"))
            engine.dispose = lambda: None
        return engines[url]

    def close(storage):
        while engines:
            engines.popitem()[1].pool.dispose()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlite_event_log, "create_engine", engine_of)
        patch.setattr(sqlite_event_log.SqliteEventLogStorage, "dispose", close)
        yield


@pytest.fixture(scope="session")
def public():
    """The folder of a public data set, or a skip."""

    def folder(name):
        if not (DATA / name).is_dir():
            pytest.skip(f"{name} is not in ME2VEC_TEST_DATA")
        return (DATA / name).resolve()

    return folder


@pytest.fixture(scope="session")
def claims(tmp_path_factory):
    """A small synthetic extract as CSV files, with its config."""
    folder = tmp_path_factory.mktemp("claims") / "extract"
    cli("generate", "--out", folder, "--patients", 900, "--doctors", 120, "--services", 400)
    return folder


@pytest.fixture(scope="session")
def finished(tmp_path_factory, claims):
    """A home with one checked run, and its export. Tests must not change either."""
    folder = tmp_path_factory.mktemp("finished")
    home, out = folder / "home", folder / "vectors"
    output = cli("run", "--config", claims / "me2vec.toml", "--home", home, *SMALL)
    formats = ("--format", "csv", "--format", "word2vec", "--format", "projector")
    cli("export", "--home", home, "--out", out, *formats)
    return {"home": home, "out": out, "output": output}
