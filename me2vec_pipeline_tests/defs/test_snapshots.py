"""Dated snapshots: backfills, schedules, sensors, alignment and pruning."""

import shutil
from datetime import date

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from me2vec_pipeline import build_definitions
from me2vec_pipeline.defs.backfill import backfill
from me2vec_pipeline.defs.dataset import Dataset
from me2vec_pipeline.defs.instance import open_instance
from me2vec_pipeline.numerics.sparse import unit_rows
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import all_results, find_result
from me2vec_pipeline.tracking.client import connect
from me2vec_pipeline_tests.helpers import cli, communities, refusal, vectors

YEAR = date(2020, 1, 1), date(2020, 12, 31)


def months(first, count, seed=0):
    """Claims for some months of 2020. January has two patients only."""
    parts = []
    for month in range(first, first + count):
        events = communities(2 if month == 1 else 240, seed=seed + month)
        parts.append(
            events.assign(
                date=pd.Timestamp(2020, month, 1)
                + pd.to_timedelta(events.date.dt.day_of_year % 28, "D")
            )
        )
    return pd.concat(parts)


class Project:
    def __init__(self, folder, extract):
        self.folder, self.extract, self.home = folder, extract, Home(folder / "home")
        self.options = ("--source", "claims", "--input", extract, "--home", self.home.root)
        self.options += ("--no-checks", "--set", "period=month", "--set", "dimensions=16")

    def backfill(self, first="2020-01-01", last="2020-12-31"):
        return cli("backfill", "--from", first, "--to", last, *self.options)

    def dataset(self, **changes):
        return Dataset(self.home, "claims", self.home.datasets()["claims"] | changes)

    def export(self, as_of):
        cli("export", "--home", self.home.root, "--as-of", as_of, "--out", self.folder / as_of)
        return {
            name: vectors(self.folder / as_of / f"{name}.parquet")[1]
            for name in ("services", "doctors", "patients")
        }

    def tick(self, name):
        definitions = build_definitions(home=self.home.root)
        with open_instance(self.home) as instance:
            given = {"instance": instance, "repository_def": definitions.get_repository_def()}
            if name == "schedule":
                data = definitions.resolve_schedule_def("claims_schedule").evaluate_tick(
                    dg.build_schedule_context(**given)
                )
            else:
                data = definitions.resolve_sensor_def("claims_input_changed").evaluate_tick(
                    dg.build_sensor_context(instance_ref=instance.get_ref(), **given)
                )
        return [request.partition_key for request in data.run_requests]


@pytest.fixture(scope="module")
def backfilled(tmp_path_factory):
    """January alone, then a tick of the schedule, then the other three months."""
    project = Project(tmp_path_factory.mktemp("backfilled"), tmp_path_factory.mktemp("extract"))
    months(1, 5).to_csv(project.extract / "claims.csv", index=False)
    project.said = project.backfill(last="2020-01-31")
    project.scheduled = project.tick("schedule")
    project.said += project.backfill()
    return project


@pytest.fixture
def project(backfilled, tmp_path):
    """A copy of that home, on the same input."""
    shutil.copytree(backfilled.home.root, tmp_path / "home")
    yield Project(tmp_path, backfilled.extract)
    (backfilled.extract / "late.csv").unlink(missing_ok=True)


def test_a_backfill_makes_each_snapshot_once(backfilled, project):
    output = backfilled.said
    assert (
        "3 of 4" in output
        and "2020-01-31: too little data" in output
        and "2020-04-30: done" in output
    )
    client = connect(project.home)
    runs = client.search_runs([client.get_experiment_by_name("me2vec/claims").experiment_id])
    assert sorted(run.data.tags["partition"] for run in runs) == [
        "2020-01-31",
        "2020-02-29",
        "2020-03-31",
        "2020-04-30",
    ]
    assert "0 of 4" in project.backfill()
    assert "4 of 4" in next(backfill(project.dataset(anchor="2020-03-31"), "unchecked", *YEAR))
    assert "records run from" in refusal(
        "backfill", "--from", "2021-01-01", "--to", "2021-12-31", *project.options
    )


def test_later_events_and_the_order_of_a_backfill_change_no_snapshot(project, tmp_path):
    other = Project(tmp_path / "other", shutil.copytree(project.extract, tmp_path / "in"))
    later = months(5, 2, seed=50)
    later.assign(code="A" + later.code, specialty="another", description="new words").to_csv(
        other.extract / "more.csv", index=False
    )
    cli("run", *other.options, "--as-of", "2020-04-30")
    expected, found = project.export("2020-04-30"), other.export("2020-04-30")
    assert all((expected[name] == found[name]).all() for name in expected)


def test_snapshots_are_rotated_onto_the_anchor(project):
    anchor, later = project.export("2020-02-29"), project.export("2020-04-30")
    for name, least in {"services": 0.8, "doctors": 0.7, "patients": 0.7}.items():
        assert np.median((unit_rows(anchor[name]) * unit_rows(later[name])).sum(axis=1)) > least
    model = project.folder / "2020-04-30" / "model"
    months(1, 4).to_csv(project.folder / "april.csv", index=False)
    cli(
        "embed",
        "--model",
        model,
        "--source",
        "claims",
        "--input",
        project.folder / "april.csv",
        "--out",
        project.folder / "new",
    )
    np.testing.assert_allclose(
        vectors(project.folder / "new" / "patients.parquet")[1], later["patients"], atol=1e-4
    )


def test_the_anchor_is_fitted_once_and_by_assets_of_its_own(project):
    assert len(list(project.home.root.glob("store/service_embeddings-*"))) == 3
    with open_instance(project.home) as instance:

        def version(asset, partition):
            wanted = dg.AssetRecordsFilter(dg.AssetKey(["claims", asset]), [partition])
            (record,) = instance.fetch_materializations(wanted, 2).records
            return record.asset_materialization.tags["dagster/data_version"]

        for stage in ("cohort", "service_embeddings", "doctor_embeddings"):
            assert version(f"anchor_{stage}", "2020-04-30") == version(stage, "2020-02-29")


def test_drift_names_the_service_that_moved(tmp_path):
    project = Project(tmp_path, tmp_path / "claims.csv")
    events = months(1, 9)
    march_on = events.date >= "2020-03-01"
    events["code"] = events.code.mask(march_on & (events.code == "g0_5"), "g0_6").mask(
        march_on & (events.code == "g1_5"), "g0_5"
    )
    events.to_csv(project.extract, index=False)
    cli("run", *project.options, "--as-of", "2020-08-31")
    assert (
        find_result(project.home).step("aligned_embeddings").summary["moved"][0]["service"]
        == "g0_5"
    )
    with open_instance(project.home) as instance:
        check = instance.get_latest_asset_check_evaluation_record(
            dg.AssetCheckKey(dg.AssetKey(["claims", "aligned_embeddings"]), "drift")
        )
        assert ": g0_5 (cosine" in check.evaluation.description


def test_the_schedule_catches_up_and_the_sensor_refreshes_what_late_claims_affect(
    backfilled, project
):
    assert backfilled.scheduled == ["2020-02-29", "2020-03-31", "2020-04-30"]
    assert project.tick("sensor") == []
    months(3, 1, seed=9).head(50).to_csv(project.extract / "late.csv", index=False)
    assert project.tick("sensor") == ["latest"]  # which reads the new file
    cli("run", *project.options)
    assert project.tick("sensor") == ["2020-03-31", "2020-04-30"]


def test_pruning_keeps_the_newest_snapshots_whole(project):
    expected = project.export("2020-04-30")
    assert "Removed 0 snapshots and 0.0 MB" in cli("prune", "--home", project.home.root)
    size = len(list(project.home.root.glob("store/*-*")))
    cli("prune", "--home", project.home.root, "--keep", 1, "--spare-hours", 0)
    assert [result.manifest["as_of"] for result in all_results(project.home)] == [
        str(date(2020, 4, 30))
    ]
    assert (
        len(list(project.home.root.glob("store/*-*")))
        == len(find_result(project.home).manifest["steps"])
        < size
    )
    assert (project.export("2020-04-30")["patients"] == expected["patients"]).all()
