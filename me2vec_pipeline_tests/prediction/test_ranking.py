"""The file that `me2vec score` writes: by doctor, beside an earlier list, and with its backtest."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.prediction import saved
from me2vec_pipeline.prediction.ranking import read_previous, write_list, write_part
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import find_result, publish
from me2vec_pipeline.storage.store import Store
from me2vec_pipeline_tests.helpers import ROOT, cli, refusal

FIXTURE = ROOT / "me2vec_pipeline_tests" / "fixtures" / "format_2"
ROWS = pd.DataFrame(
    [
        ("007", 0.5, "01", "renal"),
        ("+1-1", 0.4, "-2", "heart"),
        ("0120", 0.3, "-2", "heart"),
        ("a", 0.2, None, None),
        ("b", 0.1, "3", None),
        ("unknown", None, None, None),
    ],
    columns=["patient_id", "risk", "doctor_id", "specialty"],
)


@pytest.fixture
def listed(tmp_path):
    """Writes the list of some rows, for one task and for another whose name starts alike."""

    def write(rows=ROWS, name="now.parquet", top=None, by="patient", previous=None):
        write_part(tmp_path, "t", 0, rows)
        write_part(tmp_path, "t-2", 0, ROWS)
        ranks = previous and read_previous(str(tmp_path / previous), by, tmp_path)
        totals = write_list(tmp_path, {"t": "passed"}, top, out := tmp_path / name, by, ranks)
        table = pd.read_csv(out, dtype=str) if name.endswith("csv") else pd.read_parquet(out)
        return table.astype(object).where(table.notna(), None), totals["t"]

    return write


def test_doctors_are_ranked_by_the_cases_among_all_their_patients(listed):
    table, totals = listed(by="doctor")
    assert table.to_dict("list") == {
        "task": ["t"] * 4,
        "doctor_id": ["-2", "01", "3", None],
        "specialty": ["heart", "renal", None, None],
        "patients": [2, 1, 1, 1],
        "expected_cases": pytest.approx([0.7, 0.5, 0.1, 0.2]),
        "rank": [1, 2, 3, None],
    }
    table, totals = listed(name="top.csv", by="doctor", top=1)
    assert table[["doctor_id", "patients"]].to_numpy().tolist() == [["'-2", "2"]]
    assert (totals["listed"], totals["no_doctor"], totals["no_doctor_cases"]) == (1, 1, 0.2)


def test_expected_cases_count_the_risk_that_remains(listed):
    assert "remaining_risk" not in listed()[0]
    rows = ROWS.assign(remaining_risk=[None, 0.1, 0.1, None, None, None])
    table, totals = listed(rows)
    assert table.remaining_risk[1] == 0.1 and totals["expected_cases"] == pytest.approx(1.0)
    assert listed(rows, by="doctor")[0].expected_cases[:2].tolist() == pytest.approx([0.5, 0.2])


def as_a_spreadsheet_saves(folder, name):
    table = pd.read_csv(folder / "before.csv", dtype=str).replace(
        r"^(0+(?=\d+$)|')", "", regex=True
    )
    if name.endswith("xlsx"):
        table.to_excel(folder / name, index=False)
    else:
        table.assign(note="called", task="T").to_csv(
            folder / name, sep=";", encoding="utf-16", index=False
        )


@pytest.mark.parametrize("name", ["before.csv", "before.parquet", "saved.csv", "saved.xlsx"])
@pytest.mark.parametrize(
    ("by", "ranks"), [("patient", [None, None, 3, 2, 1, None]), ("doctor", [1, None, 2, None])]
)
def test_each_row_gets_its_previous_rank(listed, tmp_path, name, by, ranks):
    listed(ROWS[:3], "before.csv" if name.startswith("saved") else name, by=by)
    if name.startswith("saved"):
        as_a_spreadsheet_saves(tmp_path, name)
    table, totals = listed(ROWS.assign(risk=1 - ROWS.risk), by=by, previous=name)
    assert table.previous_rank.tolist() == ranks
    assert totals["new"] == (2 if by == "patient" else 1)


def test_a_previous_list_that_could_be_misread_is_refused(listed, tmp_path):
    twins = ROWS.replace({"a": "7"})
    listed(name="before.csv")
    assert listed(twins, previous="before.csv")[0].previous_rank[:4].tolist() == [1, 2, 3, None]
    as_a_spreadsheet_saves(tmp_path, "saved.csv")
    with pytest.raises(UserError, match="leading zeros"):
        listed(twins, previous="saved.csv")
    with pytest.raises(UserError, match="--by doctor` wrote"):
        listed(by="doctor", previous="before.csv")
    listed(ROWS.replace({"a": "1.23457E+15"}), "rounded.csv")
    with pytest.raises(UserError, match="scientific notation"):
        listed(previous="rounded.csv")


def publish_warning(result):
    findings = {"findings": [{"task": "outcome", "status": "warning", "metrics": {}}]}
    result.manifest["steps"]["backtest"] = (
        Store(result.home).ensure("warned", lambda _: findings).key
    )
    publish(result.home, "results", result.manifest)


@pytest.mark.parametrize("saved_model", [False, True])
def test_a_task_whose_backtest_warned_is_listed_only_when_named(tmp_path, monkeypatch, saved_model):
    home = Home(shutil.copytree(FIXTURE / "home", tmp_path / "home"))
    result, score = find_result(home), ("score", "--home", home.root)
    if saved_model:
        models = saved.load_risk_models(result.step("risk_models").folder)
        warned = replace(models, verdicts={"outcome": "warned"})
        monkeypatch.setattr(saved, "load_risk_models", lambda _: warned)
        score += ("--model", "m", "--source", "claims", "--input", FIXTURE / "events.csv")
    else:
        publish_warning(result)
    patients, doctors = tmp_path / "out" / "patients.csv", tmp_path / "out" / "doctors.parquet"
    assert "add --task outcome" in refusal(*score, "--out", patients)
    assert not patients.parent.exists()

    score += ("--task", "outcome")
    assert "'outcome' warned" in cli(*score, "--out", patients)
    table = pd.read_csv(patients)
    assert set(table.backtest) == {"warned"}
    expected = table.groupby("doctor_id").risk.sum().nlargest(3)
    cli(*score, "--by", "doctor", "--top", 2, "--out", before := tmp_path / "before.csv")
    said = cli(*score, "--by", "doctor", "--top", 3, "--previous", before, "--out", doctors)
    assert "3 doctors listed" in said and "1 of the listed are not on the previous list" in said
    table = pd.read_parquet(doctors).set_index("doctor_id")
    assert table.expected_cases.to_dict() == pytest.approx(expected.to_dict())
    np.testing.assert_array_equal(table.previous_rank, [1, 2, np.nan])


def test_no_file_is_written_where_only_a_warned_task_has_anyone(tmp_path):
    home = Home(shutil.copytree(FIXTURE / "home", tmp_path / "home"))
    result = find_result(home)
    listed = result.step("risk_list")

    def with_an_empty_task(folder):
        listed.link_into(folder)
        outcomes = [*listed.summary["outcomes"], {"task": "closed", "risk_of": "death"}]
        return listed.summary | {"outcomes": outcomes}

    result.manifest["steps"]["risk_list"] = Store(home).ensure("two", with_an_empty_task).key
    publish_warning(result)
    said = refusal("score", "--home", home.root, "--out", tmp_path / "list.csv")
    assert "add --task outcome" in said and "closed: nobody" in said
    assert not (tmp_path / "list.csv").exists()
