"""Files that workers read ahead are not read again."""

import pytest

from me2vec_pipeline.config import resolve
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources import ahead, records, steps
from me2vec_pipeline.sources.reading import changes, staging
from me2vec_pipeline.sources.reading.files import File
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline_tests.sources.test_reading import write


@pytest.fixture(autouse=True)
def a_shard_for_each_file(monkeypatch):
    monkeypatch.setattr(staging, "_SMALL_FILE_BYTES", 0)


class Input:
    def __init__(self, source, folder, scratch):
        self.settings, self.scratch = resolve({"source": source, "input": str(folder)}), scratch
        (scratch / "cache").mkdir()

    def tables(self):
        return records.input_tables(self.settings, self.settings.input)

    def read_ahead(self):
        shards = ahead.shards_of(self.tables(), self.scratch / "cache")
        for shard in shards:
            ahead.read_shard(self.tables(), shard, self.settings, self.scratch / "cache")
        return len(shards)

    def records(self, name, cached=True):
        (folder := self.scratch / name).mkdir()
        tables = self.tables()
        if cached:
            changes.fingerprint(tables, self.scratch / "cache")
        return steps.normalise(folder, self.settings, tables)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("eicu", "eicu_demo"),
        ("omop", "omop_synthea"),
        ("meds", "meds_mimic_demo"),
        ("synpuf", "synpuf_500"),
    ],
)
def test_the_records_are_the_same_and_need_no_file(public, tmp_path, monkeypatch, source, name):
    given = Input(source, public(name), tmp_path)
    alone = given.records("alone", cached=False)
    assert given.read_ahead()
    monkeypatch.setattr(File, "checksum", None)
    monkeypatch.setattr(InputTable, "columns", None)
    assert given.records("shared") == alone


def claims(*dates):
    return "patient_id,date,code\n" + "".join(f"p,{date},I10\n" for date in dates)


def test_only_new_files_are_shards(tmp_path):
    folder = write(tmp_path / "in", {f"{n}.csv": claims(f"2020-0{n}-15") for n in (1, 2, 3)})
    given = Input("claims", folder, tmp_path)
    assert [given.read_ahead(), given.read_ahead()] == [3, 0]
    write(folder, {"4.csv": claims("2020-04-15")})
    assert given.read_ahead() == 1
    assert given.records("all")["counts"]["events"] == 4


def test_dates_of_either_order_wait_for_the_other_files(tmp_path):
    folder = write(tmp_path / "in", {"1.csv": claims("03/04/2020"), "2.csv": claims("25/03/2020")})
    given = Input("claims", folder, tmp_path)
    given.read_ahead()
    assert str(given.records("both")["last_known"]) == "2020-04-03"


def test_a_fault_is_left_for_the_records_to_name(tmp_path):
    folder = write(
        tmp_path / "in", {"1.csv": claims("2020-01-15") + 'p,2020-01-16,"I10\np,2020-01-17,I10\n'}
    )
    given = Input("claims", folder, tmp_path)
    given.read_ahead()
    with pytest.raises(UserError, match="a quotation mark is never closed"):
        given.records("all")
