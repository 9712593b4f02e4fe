"""Input from a real Postgres and an S3 server, both started here on loopback."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import boto3
import pandas as pd
import psycopg2
import pytest
import sqlalchemy as sa
from moto.server import ThreadedMotoServer

from me2vec_pipeline.config import resolve
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.schema import RECORDS
from me2vec_pipeline.sources import records
from me2vec_pipeline.sources.reading import bucket as bucket_module
from me2vec_pipeline.sources.reading import changes
from me2vec_pipeline.sources.reading.discovery import find_tables, named, unread
from me2vec_pipeline.sources.reading.postgres import Postgres
from me2vec_pipeline.storage import sql
from me2vec_pipeline.synthetic import write_population
from me2vec_pipeline_tests.helpers import free_port, wait_for
from me2vec_pipeline_tests.sources.test_reading import (
    CLEAN,
    HEADER,
    ROWS,
    read_counting_reuse,
    read_tables,
    text,
    zipped,
)

PROGRAMS = next(Path("/usr/lib/postgresql").glob("*/bin"), None)
PASSWORD = "Zqx-secret"


OWNER = {"user": "nobody"} if os.geteuid() == 0 else {}  # Postgres refuses root


@contextmanager
def postgres(*make_data):
    """A server whose data folder that command makes."""
    if not PROGRAMS:
        pytest.skip("needs Postgres from Debian's packages")
    with tempfile.TemporaryDirectory() as folder:
        owner = OWNER | {"cwd": folder}
        shutil.chown(folder, owner.get("user", os.geteuid()))
        Path(folder, "password").write_text(PASSWORD)
        command = [PROGRAMS / make_data[0], *make_data[1:], "-U", "me", "--no-sync", "-D", "data"]
        subprocess.run(command, check=True, **owner)
        options = ["-h", "127.0.0.1", "-p", str(port := free_port()), "-k", "", "-F"]
        server = subprocess.Popen(
            [PROGRAMS / "postgres", "-D", "data", *options, "-c", "autovacuum=off"], **owner
        )
        try:
            ready = [PROGRAMS / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_for(lambda: subprocess.run(ready).returncode == 0)
            yield port
        finally:
            server.send_signal(3)
            server.wait()


@pytest.fixture(scope="module")
def port():
    with postgres("initdb", "-A", "password", "--pwfile", "password", "-E", "UTF8") as port:
        yield port


class Database:
    def __init__(self, port, schema):
        self.port, self.schema = port, schema
        self.url = f"postgresql://me@127.0.0.1:{port}/postgres?schema={schema}"

    def session(self):
        connection = psycopg2.connect(
            self.url.partition("?")[0], password=PASSWORD, options=f"-c search_path={self.schema}"
        )
        connection.autocommit = True
        return closing(connection)

    def run(self, statements, *values):
        with self.session() as connection, connection.cursor() as cursor:
            cursor.execute(statements, values or None)
            return cursor.description and cursor.fetchall()


@pytest.fixture
def database(port, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    made = Database(port, "ward")
    made.run(
        """CREATE SCHEMA ward;
           CREATE TABLE claims ("Patient ID" text, date date, code text, doctor_id int, note text)"""
    )
    for row in ROWS:
        made.run("INSERT INTO claims VALUES (%s, %s, %s, %s)", *row[:3], row[3] or None)
    yield made
    made.run(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'me2vec';
           DROP SCHEMA ward CASCADE"""
    )


@pytest.fixture(scope="module")
def s3_server():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://127.0.0.1:{1}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def put(s3_server, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    keys = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": PASSWORD, "DEFAULT_REGION": "us-east-1"}
    for name, value in (
        keys | {"ENDPOINT_URL": s3_server, "EC2_METADATA_DISABLED": "true"}
    ).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    client = boto3.client("s3", endpoint_url=s3_server)
    client.create_bucket(Bucket="ward")
    return lambda key, content: client.put_object(Bucket="ward", Key=key, Body=content)


def load(location, cache, queries=None):
    tables = find_tables(location, queries)
    try:
        fingerprint = changes.fingerprint(tables, cache)
        return fingerprint, *read_counting_reuse(tables)
    finally:
        changes.release(tables)


def records_of(location):
    settings = resolve({"source": "omop", "input": location})
    tables = records.input_tables(settings, location)
    with sql.connect() as db:
        records.load_records(db, tables, settings)
        changes.release(tables)
        return {name: db.sql(f"FROM record_{name} ORDER BY ALL").fetchall() for name in RECORDS}


def test_files_postgres_and_a_bucket_give_the_same_records(tmp_path, database, put):
    write_population(
        resolve({"synthetic": {"patients": 40}}).synthetic, tmp_path, "omop", "parquet"
    )
    url = database.url.partition("?")[0].replace("postgresql", "postgresql+psycopg2")
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    for path in tmp_path.glob("*.parquet"):
        put(f"omop/{path.name}", path.read_bytes())
        shuffled = pd.read_parquet(path).sample(frac=1, random_state=0)
        shuffled.to_sql(path.stem, engine, schema="ward", index=False)
    from_files = records_of(str(tmp_path))
    assert len(from_files["events"]) > 1000
    assert records_of(database.url) == from_files
    assert records_of("s3://ward/omop") == from_files


def test_a_query_stands_for_a_table(database, tmp_path):
    assert load(database.url, tmp_path)[1] == CLEAN
    query = "SELECT * FROM claims WHERE code LIKE '%5%' AND code != ':a' -- why;"
    assert load(database.url, tmp_path, {"CLAIMS": query})[1] == CLEAN[:1]
    assert load(database.url, tmp_path, {"claims": "SELECT * FROM claims LIMIT 0"})[1] == []


def test_only_the_needed_columns_are_fetched(database):
    database.run(
        """ALTER TABLE claims RENAME TO "raw % ""claims";
           CREATE VIEW claims AS SELECT *, 1 / (length(code) * 0) AS fails FROM "raw % ""claims" """
    )
    view, table = find_tables(database.url)
    assert read_tables([view])[0] == read_tables([table])[0] == CLEAN


def test_partitions_are_read_once_and_closed_tables_are_named(database):
    database.run(
        """CREATE TABLE parts (n int) PARTITION BY LIST (n);
           CREATE TABLE parts_1 PARTITION OF parts DEFAULT; CREATE TABLE claims_2019 (n int);
           CREATE ROLE analyst LOGIN PASSWORD %s; GRANT USAGE ON SCHEMA ward TO analyst;
           GRANT SELECT ON parts, parts_1, claims TO analyst""",
        PASSWORD,
    )
    assert len(named(find_tables(database.url), "claims")) == 1
    tables = find_tables(database.url.replace("me@", "analyst@"))
    assert [table.name for table in tables] == ["claims", "parts"]
    assert unread(tables) == [("claims_2019", "this user may not read it")]


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE claims SET code = 'new' WHERE code = '00042'",
        "DELETE FROM claims WHERE code = '00042'",
        "TRUNCATE claims",
        "ALTER TABLE claims RENAME doctor_id TO other",
    ],
)
def test_a_change_is_noticed_at_once(database, tmp_path, change):
    with database.session() as writer:  # while it stays, its writes may be in no counter
        writer.cursor().execute("SELECT count(*) FROM claims")
        before = load(database.url, tmp_path)
        writer.cursor().execute(change)
        after = load(database.url, tmp_path)
    assert after[0] != before[0]
    assert after[1] != before[1]


def others_have_left(database):
    """So that their writes are in the counters."""
    wait_for(
        lambda: database.run("SELECT count(*) FROM pg_stat_activity WHERE datid > 0") == [(1,)]
    )
    time.sleep(0.2)


def sensed(database, cache):
    tables = find_tables(database.url)
    try:
        return changes.fingerprint(tables, cache, compute=False)
    finally:
        changes.release(tables)


def test_a_run_fetches_no_unchanged_table_and_the_sensor_sums_none(database, tmp_path, monkeypatch):
    others_have_left(database)
    fingerprint, rows, _ = load(database.url, tmp_path)
    assert load(database.url, tmp_path) == (fingerprint, rows, 3)
    monkeypatch.setattr(Postgres, "checksum", lambda *_: pytest.fail("the table was scanned"))
    database.run("CREATE TABLE public.elsewhere AS SELECT 1")
    others_have_left(database)
    assert sensed(database, tmp_path) == fingerprint
    database.run("UPDATE claims SET code = 'new'")
    wait_for(lambda: sensed(database, tmp_path) is None)


def test_a_renamed_value_of_an_enum_is_noticed(database, tmp_path):
    database.run(
        """CREATE TYPE code AS ENUM ('paid');
           ALTER TABLE claims ALTER code TYPE code USING 'paid'"""
    )
    others_have_left(database)
    load(database.url, tmp_path)
    database.run("ALTER TYPE code RENAME VALUE 'paid' TO 'denied'")
    others_have_left(database)
    noticed = sensed(database, tmp_path) is None
    assert {row[2] for row in load(database.url, tmp_path)[1]} == {"denied"} and noticed


def test_a_standby_shows_a_commit_while_an_older_transaction_is_open(database, tmp_path):
    copy = ("pg_basebackup", "-h", "127.0.0.1", "-p", str(database.port), "-R", "-c", "fast")
    with postgres(*copy) as port, database.session() as older, database.session() as writer:
        standby = Database(port, "ward")

        def replayed(statement):
            database.run(statement)
            ((place,),) = database.run("SELECT pg_current_wal_lsn()")
            wait_for(lambda: standby.run("SELECT pg_last_wal_replay_lsn() >= %s", place)[0][0])

        older.cursor().execute("BEGIN; SELECT txid_current()")
        writer.cursor().execute("BEGIN; UPDATE claims SET code = 'new'")
        replayed("CREATE TABLE public.later AS SELECT 1")
        assert load(standby.url, tmp_path)[1] == CLEAN
        writer.cursor().execute("COMMIT")
        replayed("SELECT 1")
        assert {row[2] for row in load(standby.url, tmp_path)[1]} == {"new"}


def test_a_run_sees_one_state(database, tmp_path):
    database.run("CREATE TABLE more AS SELECT * FROM claims")
    tables = find_tables(database.url)
    changes.fingerprint(tables, tmp_path)
    database.run("DELETE FROM claims; UPDATE more SET code = 'new'")
    assert read_tables(tables)[0] == sorted(CLEAN * 2)


def test_a_table_truncated_under_the_snapshot_is_not_taken_for_empty(database, tmp_path):
    tables = find_tables(database.url)
    database.run("TRUNCATE claims")
    with pytest.raises(UserError, match="claims changed while"):
        changes.fingerprint(tables, tmp_path)


def test_a_connection_lost_among_the_rows_gives_one_message_and_keeps_none(database, tmp_path):
    database.run("INSERT INTO claims SELECT n, '2020-01-01', 'a' FROM generate_series(1, 9000) n")
    ends = """SELECT "Patient ID", date, CASE WHEN "Patient ID" != '8000' THEN code
              ELSE pg_terminate_backend(pg_backend_pid())::text END AS code FROM claims"""
    (table,) = find_tables(database.url, {"claims": ends})
    table.cache = tmp_path
    with pytest.raises(UserError, match=r"The connection to postgresql://me@.* was lost"):
        read_tables([table])
    changes.release([table])
    assert not list(tmp_path.iterdir())
    assert len(load(database.url, tmp_path)[1]) == 9003


@pytest.mark.parametrize(
    ("edit", "query", "message"),
    [
        (("me@", "me:Zqx-wrong@"), None, "password authentication failed"),
        (("=ward", "=nowhere"), None, "has no table"),
        (("postgresql", "nosuchdb"), None, "No driver for nosuchdb"),
        (("me@", f"me:{PASSWORD}@"), "SELECT * FROM absent", '"absent" does not exist'),
        (("", ""), "SELECT *, code::int FROM claims", "InvalidTextRepresentation"),
        (("", ""), "SELECT 1) x; DELETE FROM claims; SELECT * FROM (SELECT 1", "read-only"),
    ],
)
def test_a_mistake_gives_a_message_without_secrets_or_cells(
    database, tmp_path, edit, query, message
):
    with pytest.raises(UserError, match=message) as caught:
        load(database.url.replace(*edit), tmp_path, query and {"claims": query})
    assert not any(word in str(caught.value) for word in ("Zqx", "204.10"))
    assert database.run("SELECT count(*) FROM claims") == [(3,)]


def test_another_database_through_the_same_connector(tmp_path):
    url, cache = f"sqlite:///{tmp_path}/ward.sqlite", tmp_path / "cache"
    cache.mkdir()
    with closing(sqlite3.connect(tmp_path / "ward.sqlite", isolation_level=None)) as db:
        pd.DataFrame(ROWS, columns=HEADER).astype(str).to_sql("claims", db, index=False)
        fingerprint, rows, _ = load(url, cache)
        assert rows == CLEAN
        assert load(url, cache) == (fingerprint, CLEAN, 3)
        db.execute("UPDATE claims SET code = 'new'")
    assert {row[2] for row in load(url, cache)[1]} == {"new"}


def test_a_buckets_folder_file_and_glob(put, tmp_path):
    put("a/1.csv", text(ROWS[:1]))
    put("a/in/2.zip", zipped({"2.csv": text(ROWS[1:])}))
    put("a/notes.rds", "")
    put("ab/other.csv", text())
    assert load("s3://ward/a/", tmp_path)[1] == CLEAN
    assert (
        load("s3://ward/a/1.csv", tmp_path)[1]
        == load("s3://ward/a/*.csv", tmp_path)[1]
        == [CLEAN[1]]
    )
    assert [label for label, _ in unread(find_tables("s3://ward/a"))] == ["notes.rds"]
    for absent in ("s3://ward/none", "s3://none/a"):
        with pytest.raises(UserError, match=absent):
            find_tables(absent)


def test_a_replaced_object_is_noticed(put, tmp_path):
    put("b/1.csv", text())
    fingerprint, _, _ = load("s3://ward/b", tmp_path)
    assert load("s3://ward/b", tmp_path) == (fingerprint, CLEAN, 3)
    put("b/1.csv", text().replace("123", "321"))
    tables = find_tables("s3://ward/b")
    assert changes.fingerprint(tables, tmp_path) != fingerprint
    put("b/1.csv", text())
    with pytest.raises(UserError, match="changed while"):
        read_tables(tables)


def test_an_object_that_goes_away_is_not_called_damaged(put):
    put("c/1.parquet", pd.DataFrame(ROWS, columns=HEADER).to_parquet())
    (table,) = find_tables("s3://ward/c")
    with table.origin.open() as stream, pytest.raises(UserError, match="could not be read"):
        boto3.client("s3").delete_object(Bucket="ward", Key="c/1.parquet")
        stream.read()


def test_no_metadata_address_is_asked_for_keys(put, monkeypatch):
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    monkeypatch.setattr(
        "pyarrow.fs.S3FileSystem", lambda **_: os.environ["AWS_EC2_METADATA_DISABLED"]
    )
    assert bucket_module._connect() == "true"
