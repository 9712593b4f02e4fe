"""From records to the ranked list: who is on it, its backtest, and `me2vec score`."""

import json

import numpy as np
import pandas as pd
import pytest

from me2vec_pipeline.config import nest
from me2vec_pipeline.defs.graph import STEPS, with_ancestors
from me2vec_pipeline.defs.snapshot import Snapshot
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.inference.risk import RiskModel
from me2vec_pipeline.prediction.ranking import write_list, write_part
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline_tests.helpers import cli, refusal
from me2vec_pipeline_tests.risk_data import CASE, TELLING, members

AS_OF = pd.Timestamp("2019-12-31")
COLUMNS = [
    "task",
    "patient_id",
    "prediction_time",
    "risk",
    "rank",
    "reasons",
    "doctor_id",
    "specialty",
    "backtest",
]


def write_extract(folder, **tables):
    folder.mkdir()
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)


def build(home, folder, *names, as_of=AS_OF, **changes):
    values = {
        "source": "claims",
        "input": str(folder),
        "dimensions": 16,
        "cohort.shard_events": 4000,
    }
    values |= {"study.name": "cll", "study.case_codes": [CASE], "patients.encoder_steps": 20}
    values |= {"evaluation.resamples": 50} | changes
    snapshot, made = Snapshot(Home(home).create(), "data", nest(values), str(as_of.date())), {}
    for step in (STEPS[name] for name in STEPS if name in with_ancestors(*names)):
        made[step.name] = snapshot.build(step, {name: made[name] for name in step.upstream})
    return made


def ranked(made, path):
    write_list(made["risk_list"].folder, {"cll": "passed"}, None, path)
    return pd.read_parquet(path)


@pytest.fixture(scope="module")
def tables():
    return members(1500, 0)


@pytest.fixture(scope="module")
def study(tmp_path_factory, tables):
    """As of the end of 2019, with the records of 2020 still to come."""
    folder = tmp_path_factory.mktemp("study")
    write_extract(folder / "in", **tables)
    made = build(folder / "home", folder / "in", "backtest", "risk_drift")
    return folder, made, ranked(made, folder / "list.parquet")


def test_exactly_the_eligible_are_listed_and_their_risks_add_up(study, tables):
    _, made, listed = study
    claims, people = tables["claims"], tables["patients"].merge(tables["enrolment"])
    first_case = claims[claims.code == CASE].groupby("patient_id").date.min()
    recent = claims[claims.date.between(AS_OF - pd.Timedelta(days=365), AS_OF)]
    reasons_not_to = {
        "dead": people.death_date <= AS_OF,
        "departed": people.enrolment_end < AS_OF,
        "too young": people.birth_date > AS_OF - pd.DateOffset(years=18),
        "diagnosed": people.patient_id.map(first_case) <= AS_OF,
        "no care": ~people.patient_id.isin(recent.patient_id),
    }
    assert all(rule.any() for rule in reasons_not_to.values())
    assert set(listed.patient_id) == set(
        people.patient_id[~pd.DataFrame(reasons_not_to).any(axis=1)]
    )
    assert made["cohort"].summary["shards"] > 2
    assert list(listed.columns) == COLUMNS
    assert listed["rank"].tolist() == list(range(1, len(listed) + 1))
    assert listed.risk.is_monotonic_decreasing

    became_case = listed.patient_id.map(first_case) <= AS_OF + pd.Timedelta(days=365)
    assert listed.risk.sum() == pytest.approx(became_case.sum(), rel=0.25)
    assert became_case.head(50).mean() > 3 * became_case.mean()
    assert listed.reasons.head(50).str.startswith("Lymphocytosis").all()


def test_the_backtest_scores_a_later_period_beside_the_rival(study):
    (finding,) = study[1]["backtest"].summary["findings"]
    assert (finding["design"], finding["trained_as_of"]) == ("later period", "2018-12-31")
    metrics = finding["metrics"]
    assert min(metrics[f"{name}auroc"] for name in ("", "baseline_", "without_vectors_")) > 0.65
    assert metrics["expected_cases"] == pytest.approx(metrics["observed_cases"], rel=0.3)
    assert sum(row["people"] for row in finding["calibration"]) == metrics["samples"]
    assert [row["share"] for row in finding["top"]] == [0.001, 0.01, 0.05]
    assert {"women", "men", "aged 65 to 79"} <= {row["group"] for row in finding["groups"]}


def test_the_backtest_learns_nothing_from_the_period_that_it_scores(study, tables):
    """Every claim of that period but the diagnoses becomes another, and no risk moves."""
    claims = tables["claims"].copy()
    claims.loc[(claims.date > "2018-12-31") & (claims.code != CASE), ["code", "doctor_id"]] = (
        TELLING,
        "d1",
    )
    write_extract(study[0] / "changed", **tables | {"claims": claims})
    changed = build(study[0] / "home", study[0] / "changed", "backtest")["backtest"].summary
    for name in ("auroc", "baseline_auroc", "expected_cases"):
        name = f"backtest/cll/{name}"
        assert changed["metrics"][name] == pytest.approx(
            study[1]["backtest"].summary["metrics"][name], rel=1e-6
        )


def test_summaries_hold_no_patient_and_drift_is_small(study):
    _, made, listed = study
    shown = json.dumps(
        [made[name].summary for name in ("risk_models", "risk_list", "backtest", "risk_drift")]
    )
    assert "member-" not in shown and "days ago" not in shown
    (drift,) = made["risk_drift"].summary["findings"]
    assert drift["status"] == "passed" and drift["metrics"]["code_shift"] < 0.1
    assert drift["metrics"]["mean_risk"] == pytest.approx(listed.risk.mean())


def test_a_saved_model_lists_an_extract_as_the_run_did(study, tables, tmp_path):
    folder, made, listed = study
    model = made["risk_models"].folder
    new = ("--model", model, "--source", "claims", "--input", folder / "in")
    said = cli("score", *new, "--as-of", AS_OF.date(), "--out", tmp_path / "new.parquet")
    assert f"{len(listed):,} listed" in said and "member-" not in said
    again = pd.read_parquet(tmp_path / "new.parquet").set_index("patient_id").loc[listed.patient_id]
    np.testing.assert_allclose(again.risk, listed.risk, rtol=1e-3)
    assert again.reasons.tolist() == listed.reasons.tolist()

    samples = listed[["patient_id", "prediction_time"]].head(3)
    risk = RiskModel.load(model).predict(tables["claims"], samples, tables["patients"]).risk
    np.testing.assert_allclose(risk, listed.risk.head(3), rtol=1e-3)
    samples.assign(patient_id=[*samples.patient_id[:2], "nobody"]).to_csv(
        tmp_path / "s.csv", index=False
    )
    cli("score", *new, "--samples", tmp_path / "s.csv", "--out", tmp_path / "windows.csv")
    windows = pd.read_csv(tmp_path / "windows.csv").sort_values("sample_id")
    np.testing.assert_allclose(windows.risk, [*risk[:2], np.nan], rtol=1e-3)


def test_an_extract_far_shorter_than_the_look_back_is_refused(study, tables, tmp_path):
    claims = tables["claims"]
    write_extract(tmp_path / "in", **tables | {"claims": claims[claims.date > "2020-10-31"]})
    new = (
        "--model",
        study[1]["risk_models"].folder,
        "--source",
        "claims",
        "--input",
        tmp_path / "in",
    )
    assert "look-back of 365 days" in refusal("score", *new, "--out", tmp_path / "list.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    assert "These tasks have one: cll" in refusal(
        "score", *new, "--task", "x", "--out", tmp_path / "l.csv"
    )
    assert ".parquet or .csv" in refusal("score", *new, "--out", tmp_path / "list.xlsx")


def test_records_too_short_for_a_study_say_so(study):
    with pytest.raises(
        NotEnoughData, match=r"'cll' has no risk model, because the records are too short"
    ):
        build(
            study[0] / "home",
            study[0] / "in",
            "risk_models",
            as_of=pd.Timestamp("2017-01-31"),
            **{"study.gap_days": 1, "study.lookback_days": 90},
        )


def test_a_label_table_of_one_date_holds_people_out(study, tables, tmp_path):
    day = pd.Timestamp("2018-12-31")
    labels = tables["patients"][["patient_id"]].assign(prediction_time=day)
    labels["label"] = np.random.default_rng(5).integers(2, size=len(labels))
    labels["Screening score"] = labels.label + np.random.default_rng(6).normal(0, 0.5, len(labels))
    labels.to_csv(tmp_path / "labels.csv", index=False)
    changes = {"study.case_codes": [], "labels.file": str(tmp_path / "labels.csv")}
    made = build(study[0] / "home", study[0] / "in", "backtest", **changes)
    (finding,) = made["backtest"].summary["findings"]
    assert (finding["design"], finding["trained_as_of"]) == ("held-out people", None)
    assert finding["metrics"]["samples"] == 1000  # two of three folds hold enough cases
    assert finding["metrics"]["auroc"] > 0.88
    assert finding["metrics"]["without_columns_auroc"] == pytest.approx(0.5, abs=0.05)


def test_score_writes_the_top_of_the_homes_list(finished, tmp_path):
    cli(
        "score",
        "--home",
        finished["home"],
        "--task",
        "readmission",
        "--top",
        3,
        "--out",
        tmp_path / "l.csv",
    )
    listed = pd.read_csv(tmp_path / "l.csv")
    assert list(listed.columns) == COLUMNS and listed["rank"].tolist() == [1, 2, 3]
    assert (tmp_path / "l.csv").stat().st_mode & 0o077 == 0
    assert RiskModel.load(finished["out"] / "model", "readmission").horizon_days == 30


def test_cells_stay_text_in_a_spreadsheet(tmp_path):
    cells = {
        "patient_id": "=1+1",
        "reasons": "@SUM(A1), once",
        "doctor_id": "-2",
        "specialty": " +x",
    }
    write_part(tmp_path, "t", 0, pd.DataFrame([cells | {"prediction_time": AS_OF, "risk": 0.5}]))
    write_list(tmp_path, {"t": "passed"}, None, tmp_path / "out.csv")
    row = pd.read_csv(tmp_path / "out.csv").iloc[0]
    assert row[list(cells)].tolist() == [f"'{cell}" for cell in cells.values()]
