"""A password is used to connect, and for nothing else."""

import os
import random
import string
from urllib.parse import quote

import pytest

from me2vec_pipeline.config.loading import anchor_paths
from me2vec_pipeline.config.secrets import redact, reveal, withhold
from me2vec_pipeline.errors import UserError
from me2vec_pipeline_tests.helpers import free_port, refusal

MARK = "Zq"  # between a password's other characters, so that any part of it is found
ADDRESSES = [
    "postgresql://me:{}@db:5432/cdm?schema=a",
    "oracle+cx_oracle://me:{}@db/cdm",
    "postgresql://me@db:5432/cdm?schema=a&password={}",
    "postgresql://db?password={}",
    "mssql+pyodbc://db/cdm?driver=x;PWD={}",
    "jdbc:postgresql://db/cdm?user=me&password={}",
    "jdbc:oracle:thin:me/{}@db",
    "host=db user=me password={} dbname=cdm",
    "Server=db;Uid=me;Pwd={}",
    "me:{}@db/cdm",
    " postgresql://me:{}@db/cdm",
    "s3://KEY:{}@bucket/claims.csv",
]


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())


def passwords(seed):
    rng, parts = random.Random(seed), [*string.punctuation, *"  //??@@::é\t", "%40", "://"]
    for _ in range(200):
        pieces = rng.choices(parts, k=rng.randint(1, 5))
        yield rng.choice(["", "5432/", "12"]) + MARK + MARK.join(pieces) + MARK


@pytest.mark.parametrize("address", ADDRESSES)
def test_no_part_of_any_password_is_recorded_or_quoted(address, tmp_path):
    for password in passwords(ADDRESSES.index(address)):
        if "={}" in address and address.startswith("postgresql"):
            password = password.replace("&", "%26")  # or it would start the next option
        try:
            shown = anchor_paths({"input": address.format(password)}, tmp_path)["input"]
        except UserError as error:
            shown = str(error)
        assert MARK not in shown, password


def test_any_password_still_serves_this_process():
    for password in passwords(0):
        plain = password.replace("%", "%25").replace("@", "%40")
        for given in (plain, quote(password, safe="")):
            assert withhold(ADDRESSES[0].format(given)) == ADDRESSES[0].replace(":{}", "")
            assert reveal(ADDRESSES[0].replace(":{}", "")).password == password


@pytest.mark.parametrize(
    ("given", "public"),
    [
        ("postgresql://db/cdm?password=Zq&schema=a", "postgresql://db/cdm?schema=a"),
        ("mssql+pyodbc:///?odbc_connect=PWD%3DZq", "mssql+pyodbc:///"),
        ("postgresql://me@ward:Zq@db/cdm", "postgresql://me%40ward@db/cdm"),
        ("postgresql://db:5432/cdm?user=me%40ward", None),
        ("sqlite:////data/a b.sqlite", None),
        ("s3://bucket/key=1/a b@c.csv", None),
        ("s3://bucket/a%20b.csv", None),
        ("/home/me@ward/token=1/*.csv", None),
    ],
)
def test_the_rest_of_an_address_is_kept(given, public):
    assert withhold(given) == withhold(public or given) == (public or given)
    assert MARK not in redact(f"It failed: {given} is away.")


def test_a_failed_run_leaves_no_password_in_the_home(tmp_path):
    url = f"postgresql://me:12/Zq hunter?2Zq@127.0.0.1:{free_port()}/cdm"
    said = refusal("run", "--source", "claims", "--input", url, "--home", tmp_path)
    assert "postgresql://me@127.0.0.1" in said and "hunter" not in said
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"hunter" in p.read_bytes()]
    for command in (("init",), ("specialty", "--input"), ("run", "--home", tmp_path, "--set")):
        out = () if "run" in command else ("--out", tmp_path / "out.csv")
        assert "hunter" not in refusal(*command, "me:a hunter@db", *out)
