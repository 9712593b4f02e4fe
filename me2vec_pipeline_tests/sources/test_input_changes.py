"""Changed input is noticed, unchanged input is not read again, and neither is mistaken."""

import os

import pandas as pd
import pytest

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.reading import changes
from me2vec_pipeline.sources.reading.delimited import DelimitedFile
from me2vec_pipeline.sources.reading.discovery import find_tables
from me2vec_pipeline.sources.reading.files import File
from me2vec_pipeline_tests.sources.test_reading import read_counting_reuse, read_tables, write


def month(number, patient="p", rows=3):
    return "patient_id,date,code\n" + f"{patient}{number},2020-{number:02}-15,I10\n" * rows


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cache").mkdir()
    return write(tmp_path / "in", {f"{number}.csv": month(number) for number in (1, 2, 3)})


def load(folder, **values):
    """The fingerprint, the patients, and how many rows were not read again."""
    tables = find_tables(str(folder))
    fingerprint = changes.fingerprint(tables, folder.parent / "cache")
    rows, reused = read_counting_reuse(tables, **values)
    return fingerprint, {row[0] for row in rows}, reused


def cached_patients(folder):
    files = (folder.parent / "cache").glob("*.parquet")
    return {patient for path in files for patient in pd.read_parquet(path).patient_id}


def test_a_new_month_is_the_only_file_read(folder, monkeypatch):
    first, _, reused = load(folder)
    assert reused == 0
    write(folder, {"4.csv": month(4)})
    parsed, batches = [], DelimitedFile._batches
    monkeypatch.setattr(
        DelimitedFile, "_batches", lambda t, at: parsed.append(t.label) or batches(t, at)
    )
    second, patients, reused = load(folder)
    assert (parsed, patients, reused) == (["4.csv"], {"p1", "p2", "p3", "p4"}, 9)
    assert second != first
    assert load(folder, keep_time=True)[2] == 0


def test_a_withdrawn_or_replaced_file_leaves_the_cache(folder):
    load(folder)
    (folder / "2.csv").unlink()
    changes.fingerprint(find_tables(str(folder)), folder.parent / "cache")
    assert "p2" not in cached_patients(folder)
    load(folder)
    before = (folder / "1.csv").stat()
    write(folder, {"1.csv": month(1, "q")})
    os.utime(folder / "1.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load(folder)[1] == cached_patients(folder) == {"q1", "p3"}


def test_a_touched_file_changes_the_state_and_not_the_fingerprint(folder):
    state, (fingerprint, _, _) = changes.state(find_tables(str(folder))), load(folder)
    assert (
        changes.fingerprint(find_tables(str(folder)), folder.parent / "cache", False) == fingerprint
    )
    os.utime(folder / "1.csv", (0, 0))
    assert changes.state(find_tables(str(folder))) != state
    assert changes.fingerprint(find_tables(str(folder)), folder.parent / "cache", False) is None
    assert load(folder)[::2] == (fingerprint, 9)


@pytest.mark.parametrize("pattern", ["*.parquet", "*.json"])
def test_a_damaged_cache_is_rebuilt(folder, pattern):
    whole = load(folder)
    for path in (folder.parent / "cache").glob(pattern):
        path.write_bytes(path.read_bytes()[:-9])
    assert load(folder) == whole


@pytest.mark.parametrize("replacement", [month(1, "q"), "cut,off"])
def test_a_file_replaced_after_its_checksum_is_never_kept(folder, replacement):
    tables = find_tables(str(folder))
    fingerprint = changes.fingerprint(tables, folder.parent / "cache")
    write(folder.parent, {"new": replacement}).joinpath("new").replace(folder / "1.csv")
    with pytest.raises(UserError, match=r"1\.csv changed while it was being read"):
        read_tables(tables)
    write(folder, {"1.csv": month(1)})
    assert load(folder)[:2] == (fingerprint, {"p1", "p2", "p3"})


@pytest.mark.parametrize("name", ["claims.csv", "claims.csv.gz", "claims.parquet"])
def test_too_many_rows_are_refused_before_any_checksum(tmp_path, monkeypatch, name):
    monkeypatch.setattr(changes, "MAX_ROWS", 100)
    monkeypatch.setattr(File, "checksum", lambda file: pytest.fail("the file was read"))
    rows = pd.DataFrame({"patient_id": range(200), "date": "not a date", "code": "a"})
    (rows.to_parquet if name.endswith("parquet") else rows.to_csv)(tmp_path / name, index=False)
    with pytest.raises(UserError, match=r"about 20[01] rows, and the limit is 100"):
        changes.fingerprint(find_tables(str(tmp_path / name)), tmp_path)
