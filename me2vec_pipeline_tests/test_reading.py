"""A file as users save it gives the clean file's events, or a message that names the cause."""

import csv
import gzip
import io
from datetime import date

import duckdb
import pandas as pd
import pytest

from me2vec_pipeline.config import ReadingSettings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.inference.billing import read_billing
from me2vec_pipeline.sources.reading.discovery import find_tables
from me2vec_pipeline_tests.helpers import events_of, loaded

HEADER = ["patient_id", "date", "code", "doctor_id"]
ROWS = [
    ["123", date(2014, 7, 10), "204.10", "7"],
    ["123", date(2014, 7, 25), "00042", ""],
    ["0456", date(2015, 1, 2), "crème, 5%", "8"],
]
CLEAN = [
    ("0456", "2015-01-02 00:00:00", "crème, 5%", "8"),
    ("123", "2014-07-10 00:00:00", "20410", "7"),
    ("123", "2014-07-25 00:00:00", "00042", None),
]


def text(rows=ROWS, header=HEADER, dates="%Y-%m-%d", **dialect):
    out = io.StringIO()
    writer = csv.writer(out, **{"lineterminator": "\n"} | dialect)
    writer.writerows(
        [header, *([c.strftime(dates) if isinstance(c, date) else c for c in row] for row in rows)]
    )
    return out.getvalue()


def read(tmp_path, content, name="claims.csv", **values):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return events_of("claims", tmp_path / name, **values)


VARIANTS = {
    "clean": text(),
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "pipes": text(delimiter="|"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "crlf": text(lineterminator="\r\n"),
    "mixed line ends": text().replace("\n", "\r\n", 2),
    "bom": text().encode("utf-8-sig"),
    "windows-1252": text().encode("cp1252"),
    "utf-16": text(delimiter="\t").encode("utf-16"),
    "header case and padding": text(header=[" Patient ID", "DATE ", "Code", "doctor-id"]),
    "empty rows": "\n" + text().replace("\n", "\n,,,\n\n  \n"),
    "title": "Claims, 2014\nsep=,\n,,,\n" + text(),
    "float ids": text([["123.0", *ROWS[0][1:3], "7.0"], *ROWS[1:]]),
    "null words": text([ROWS[0], [*ROWS[1][:3], "NULL"], ROWS[2]]),
    **{
        form: text(dates=form)
        for form in (
            *(
                "%Y%m%d",
                "%d-%b-%Y",
                "%m/%d/%Y",
                "%d/%m/%Y",
                "%d.%m.%y",
                "%Y/%m/%d",
                "%d%b%Y",
                "%B %d, %Y",
            ),
            *(
                "%Y-%m-%dT13:45:00",
                "%Y-%m-%d 23:30:00.250-05:00",
                "%Y-%m-%dT00:00:00Z",
                "%m/%d/%Y 1:05 PM",
            ),
        )
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_events(tmp_path, variant):
    assert read(tmp_path, VARIANTS[variant]) == CLEAN


def test_other_formats_give_the_clean_events(tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    assert read(tmp_path, gzip.compress(text().encode()), "CLAIMS.CSV.GZ") == CLEAN
    frame.assign(doctor_id=pd.to_numeric(frame.doctor_id)).to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    with duckdb.connect(tmp_path / "a.duckdb") as db:
        db.from_df(frame).create("claims")
    for name in ("a.parquet", "a.xlsx", "a.duckdb"):
        assert events_of("claims", tmp_path / name) == CLEAN


def test_a_windows_letter_far_into_a_file_is_read(tmp_path):
    events = read(tmp_path, text([ROWS[0]] * 60_000 + [ROWS[2]]).encode("cp1252"))
    assert events[0] == CLEAN[0]


def test_times_of_day_are_kept_when_asked_for(tmp_path):
    rows = [
        ["1", "7/25/2014 1:05 PM", "a", ""],
        ["1", "2014-07-25T00:30:00+02:00", "a", ""],
        ["1", "7/25/2014 12:10 AM", "a", ""],
    ]
    times = [event[1][11:] for event in read(tmp_path, text(rows), reading__keep_time=True)]
    assert times == ["00:10:00", "00:30:00", "13:05:00"]


def test_dates_that_could_be_either_need_the_setting(tmp_path):
    either = text([ROWS[0], ROWS[2]], dates="%d/%m/%Y")
    with pytest.raises(UserError, match=r"claims\.csv.*reading\.date_order"):
        read(tmp_path, either)
    assert read(tmp_path, either, reading__date_order="dmy") == CLEAN[:2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("SECRET,2014-02-30,a,1", "line 6: column 'date' is not a possible date"),
        ("SECRET,SECRET,a,1", "line 6: column 'date' is not a possible date"),
        ("SECRET,2014-02-03,a,1,2", "line 6: more or fewer fields"),
        ("SECRET,2014-02-03", "line 6: more or fewer fields"),
        ('SECRET,2014-02-03,"a,1\n9,2014-02-03,b,1', "line 6: a quotation mark is never closed"),
        ('SECRET,2014-02-03,a,"1\n9,2014-02-03,b,1', "line 6: a quotation mark is never closed"),
        (
            "1.23457E+11,2014-02-03,SECRET,1",
            "line 6: column 'patient_id' is an id that a spreadsheet rounded",
        ),
    ],
)
def test_a_bad_row_is_placed_and_never_quoted(tmp_path, line, message):
    with pytest.raises(UserError, match=rf"claims\.csv, {message}") as caught:
        read(tmp_path, text() + "\n" + line + "\n")
    assert "SECRET" not in str(caught.value)


def test_a_few_bad_rows_are_counted_and_placed(tmp_path):
    (tmp_path / "claims.csv").write_text(
        text(ROWS * 100) + "1,2\n1,2014-13-45,a,\n,2014-01-01,a,\n1,2014-01-01,,\n,,,\n"
    )
    with loaded("claims", tmp_path) as (_, quality, _):
        assert [(entry["finding"], entry["rows"], entry["place"]) for entry in quality] == [
            ("read", 305, ""),
            ("empty", 1, ""),
            ("more or fewer fields than the header", 1, "line 302"),
            ("column 'date' is not a possible date", 1, "line 303"),
            ("column 'patient_id' is blank", 1, "line 304"),
            ("no code", 1, ""),
            ("kept", 300, ""),
        ]


@pytest.mark.parametrize(
    "name", ["claims.csv.gz", "claims.parquet", "claims.xlsx", "claims.duckdb"]
)
def test_a_cut_off_file_is_named(tmp_path, name):
    with pytest.raises(UserError, match=name):
        read(tmp_path, gzip.compress(text(ROWS * 500).encode())[:-20], name)


def test_a_file_without_a_header_shows_none_of_its_cells(tmp_path):
    with pytest.raises(UserError, match="has no column 'patient_id'") as caught:
        read(tmp_path, "SECRET,2014-01-01,a\n")
    assert "secret" not in str(caught.value).lower()


@pytest.mark.parametrize("name", ["claims.csv", "claims.csv.gz", "claims.parquet"])
def test_too_many_rows_are_refused_before_they_are_read(tmp_path, monkeypatch, name):
    monkeypatch.setattr("me2vec_pipeline.sources.records.MAX_EVENTS", 100)
    rows = pd.DataFrame({"patient_id": range(200), "date": "not a date", "code": "a"})
    (rows.to_parquet if name.endswith("parquet") else rows.to_csv)(tmp_path / name, index=False)
    with pytest.raises(UserError, match=r"about 20[01] rows, and the limit is 100"):
        events_of("claims", tmp_path / name)


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(UserError, match="a line of over"):
        read(tmp_path, "a," * 1_000_000)


def test_a_spreadsheets_grouped_id_and_serial_time(tmp_path):
    content = 'patient_id,date,code\n"1,234",41830.5625,a\n'
    found = read(tmp_path, content, reading__keep_time=True)
    assert found == [("1234", "2014-07-10 13:30:00", "a", None)]


@pytest.mark.parametrize(
    ("counts", "total"),
    [("1,200 31", 1231), ("12,5 3", 15.5), ("1.200 31.000", 32.2), ("1.125 2.5 3", 6.625)],
)
def test_spellings_of_numbers(tmp_path, counts, total):
    assert billed(tmp_path, counts) == pytest.approx(total)


def test_points_that_may_group_thousands_are_refused(tmp_path):
    with pytest.raises(UserError, match="thousands or fractions"):
        billed(tmp_path, "1.200 31")


def billed(tmp_path, counts):
    rows = "".join(f"1;a;b;{count}\n" for count in counts.split())
    (tmp_path / "billing.csv").write_text("doctor_id;specialty;code;count\n" + rows)
    return read_billing(find_tables(str(tmp_path)), ReadingSettings())[2].sum()
