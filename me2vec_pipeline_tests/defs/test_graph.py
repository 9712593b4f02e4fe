"""The assets, as Dagster's UI and other people's projects use them."""

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from me2vec_pipeline import build_definitions
from me2vec_pipeline.config import merge, resolve
from me2vec_pipeline.defs import launchpad
from me2vec_pipeline.defs.instance import open_instance
from me2vec_pipeline.defs.resources import REFRESH_TAG
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import LATEST, find_result
from me2vec_pipeline.training import steps
from me2vec_pipeline_tests.defs.test_snapshots import months
from me2vec_pipeline_tests.helpers import cli, vectors

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Launchpad:
    def __init__(self, home, config=None):
        self.home, self.definitions = home, build_definitions(config, home.root)

    def launch(self, job, partition=LATEST, settings=None, assets=None, checks=None, tags=None):
        repository = self.definitions.get_repository_def()
        job = repository.get_job(job) if job else repository.get_implicit_global_asset_job_def()
        if assets is not None:
            keys = {dg.AssetKey(["claims", name]) for name in assets}
            job = job.get_subset(asset_selection=keys, asset_check_selection=checks or set())
        config = QUIET | {"resources": {"claims_settings": {"config": settings or {}}}}
        with open_instance(self.home) as instance:
            instance.add_dynamic_partitions("claims_snapshots", [partition] if partition else [])
            return job.execute_in_process(
                config, instance, partition, raise_on_error=False, tags=tags
            )

    def sense(self, cursor=None):
        with open_instance(self.home) as instance:
            context = dg.build_sensor_context(
                instance_ref=instance.get_ref(),
                instance=instance,
                cursor=cursor,
                repository_def=self.definitions.get_repository_def(),
            )
            tick = self.definitions.resolve_sensor_def("claims_input_changed").evaluate_tick(
                context
            )
        return [request.partition_key for request in tick.run_requests], tick.cursor


class Project(Launchpad):
    def __init__(self, folder, settings=""):
        self.folder, self.config = folder, folder / "me2vec.toml"
        (folder / "in").mkdir()
        months(1, 3).to_csv(folder / "in" / "claims.csv", index=False)
        self.config.write_text(
            f'source = "claims"\ninput = "in"\nperiod = "month"\ndimensions = 8\n{settings}\n'
            "patients.encoder_steps = 10\n[evaluation]\nfolds = 2\nresamples = 50\n"
        )
        super().__init__(Home(folder / "home"), self.config)


def materialized(result):
    return {event.asset_key.path[-1] for event in result.get_asset_materialization_events()}


def failure(result):
    return result.get_step_failure_events()[0].step_failure_data.user_failure_data.description


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """After "Materialize all" on the Lineage page, launched without a partition."""
    project = Project(tmp_path_factory.mktemp("graph"))
    project.first = project.launch(None, None, {"period": "quarter"})
    assert project.first.success
    return project


def test_a_first_run_fills_the_only_partition_and_leaves_the_comparison_alone(project):
    made = materialized(project.first)
    assert {"records", "patient_embeddings", "model", "result"} <= made
    assert not [name for name in made if name.startswith(("method_", "experiment_", "report"))]
    with open_instance(project.home) as instance:
        assert instance.get_dynamic_partitions("claims_snapshots") == [LATEST]
        assert instance.get_materialized_partitions(dg.AssetKey(["claims", "model"])) == {LATEST}


def test_what_made_or_scored_nothing_is_neither_green_nor_red(project):
    assert "sample_model" not in materialized(project.first)
    (said,) = project.first.asset_observations_for_node("claims__sample_model")[-1:]
    assert said.asset_key.path[-1] == "risk_list" and said.metadata["made_nothing"].value
    passed = {
        check.check_name: check.passed for check in project.first.get_asset_check_evaluations()
    }
    assert (
        passed["specialty"] and not {"readmission", "node_classification", "drift"} & passed.keys()
    )
    early = project.launch("claims_main", "2020-01-31")
    made = {name for name in materialized(early) if not name.startswith("anchor_")}
    assert early.success and made == {"records", "cohort", "samples"}
    assert {check.check_name for check in early.get_asset_check_evaluations()} == {
        "contract",
        "input_quality",
    }


@pytest.mark.parametrize("partition", [LATEST, "2020-01-31"], ids=["no risk", "too little data"])
def test_a_backfill_of_all_assets_leaves_none_for_dagster_to_count_as_failed(project, partition):
    run = project.launch(None, partition, tags={"dagster/backfill": "lineage"})
    assets = {spec.key.path[-1] for spec in project.definitions.resolve_all_asset_specs()}
    assert run.success and materialized(run) == assets
    why = {
        event.asset_key.path[-1]: event.materialization.metadata.get("made_nothing")
        for event in run.get_asset_materialization_events()
    }
    assert why["risk_list"] and why["report"] and bool(why["result"]) == (partition != LATEST)
    result = find_result(project.home)
    assert result.manifest["partition"] == LATEST and "risk_list" in result.manifest["skipped"]


def test_a_dataset_that_was_run_only_in_the_ui_is_there_without_its_config(project):
    assert build_definitions(home=project.home.root).resolve_schedule_def("claims_schedule")


def test_checks_run_alone_and_without_a_partition(project):
    key = dg.AssetCheckKey(dg.AssetKey(["claims", "doctor_embeddings"]), "specialty")
    result = project.launch(None, None, assets=[], checks={key})
    assert result.success
    with open_instance(project.home) as instance:
        history = instance.event_log_storage.get_asset_check_execution_history(key, 100)
    # A row that stayed PLANNED would be shown as skipped.
    rows = [(row.partition, row.status.value) for row in history if row.run_id == result.run_id]
    assert rows == [(LATEST, "SUCCEEDED"), (None, "SUCCEEDED")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"patients": {"solver": "gradiant"}}, "gradiant"),
        ({"patients": {"rarity": False}}, "Rename it to patients.idf"),
        ({"dimensions": 0}, "Setting 'dimensions'"),
        ({"input": "postgresql://me:hunter2@127.0.0.1/claims"}, "Leave the password out"),
    ],
)
def test_a_bad_setting_is_refused_before_there_is_a_run(project, settings, message):
    with open_instance(project.home) as instance:
        runs = instance.get_runs_count()
        with pytest.raises(dg.DagsterError) as refused:
            project.launch("claims_main", settings=settings)
        assert message in str(refused.value) and not refused.value.__context__
        assert instance.get_runs_count() == runs


def test_the_launchpad_offers_settings_that_change_nothing_until_they_are_edited(project):
    values = {"dimensions": 32, "patients": {"idf": True}}
    job = project.definitions.resolve_job_def("claims_main")
    shown = dg.validate_run_config(job)["resources"]["claims_settings"]["config"]
    assert shown == {"overrides": "{}"}
    schema = launchpad.config_schema(values)
    assert schema["dimensions"].default_value == 32
    assert "at least 8 and at most 1,024" in schema["dimensions"].description
    offered = {name: f.default_value for name, f in schema.items() if f.default_provided}
    assert launchpad.overrides(values, offered) == {}
    changed = launchpad.overrides(values, merge(offered, {"preset": "paper", "seed": 3}))
    assert resolve(merge(values, changed)) == resolve(values | {"preset": "paper", "seed": 3})


def test_a_step_says_whether_it_was_computed_or_reused(project):
    def work(result):
        made = (event.materialization for event in result.get_asset_materialization_events())
        return {
            m.asset_key.path[-1]: m.metadata["work"].value[:6] for m in made if "work" in m.metadata
        }

    names = ("cohort", "patient_embeddings")
    again = project.launch(None, settings={"period": "quarter"}, assets=names)
    assert {work(project.first)[name] for name in names} == {"Comput"}
    assert work(again) == dict.fromkeys(names, "Reused")


def test_a_lone_asset_builds_nothing_upstream_and_never_mixes_settings(project):
    before = find_result(project.home).manifest
    mixed = project.launch(None, settings={"dimensions": 16}, assets=["model", "result"])
    assert "another value of dimensions" in failure(mixed)
    assert "is missing" in failure(project.launch(None, "2020-02-29", assets=["model"]))
    assert find_result(project.home).manifest == before
    assert materialized(project.launch(None, assets=["model"])) == {"model"}


def test_someone_elses_assets_get_the_exported_frames(project):
    names, got = ("service", "doctor", "patient"), {}

    @dg.asset(ins={name: dg.AssetIn(["claims", f"{name}_embeddings"]) for name in names})
    def mine(**frames):
        got.update(frames)

    merged = dg.Definitions.merge(project.definitions, dg.Definitions(assets=[mine]))
    assert (
        merged.resolve_implicit_global_asset_job_def()
        .execute_in_process(QUIET, asset_selection=[mine.key])
        .success
    )
    cli("export", "--home", project.home.root, "--out", project.folder / "out")
    for name in names:
        table, exported = vectors(project.folder / "out" / f"{name}s.parquet")
        assert list(got[name]) == list(table)
        pd.testing.assert_series_equal(got[name][f"{name}_id"], table[f"{name}_id"])
        np.testing.assert_array_equal(np.stack(got[name].embedding), exported)


def test_a_failed_shard_is_retried_alone_and_shards_change_no_vector(
    project, tmp_path, monkeypatch
):
    sharded, calls, embed = (
        Project(tmp_path, "cohort.shard_events = 4000"),
        [],
        steps.embed_patients,
    )

    def flaky(*given, shard, **upstream):
        calls.append(shard)
        if calls.count(shard) == 1 and shard == 1:
            raise OSError("The network file system is away")
        return embed(*given, shard=shard, **upstream)

    monkeypatch.setattr(steps, "embed_patients", flaky)
    assert sharded.launch("claims_unchecked").success
    assert sorted(calls) == [0, 1, 1, 2]
    for each in (project, sharded):
        cli("export", "--home", each.home.root, "--out", each.folder / "out", "--format", "csv")
    whole, joined = (
        vectors(each.folder / "out" / "patients.parquet") for each in (project, sharded)
    )
    assert list(whole[0].patient_id) == list(joined[0].patient_id)
    np.testing.assert_allclose(whole[1], joined[1], atol=1e-3)
    assert len(pd.read_csv(sharded.folder / "out" / "patients.csv")) == len(whole[0])


def test_the_sensor_leaves_results_alone_until_their_input_changes_and_keeps_their_settings(
    tmp_path,
):
    project = Project(tmp_path)
    project.launch("claims_unchecked", settings={"dimensions": 12})
    project.launch("claims_unchecked", "2020-02-29")
    project.config.write_text(project.config.read_text().replace("= 8", "= 16"))
    project.definitions = build_definitions(config=project.config, home=project.home.root)
    assert project.sense()[0] == []

    months(3, 1, seed=9).head(50).to_csv(tmp_path / "in" / "late.csv", index=False)
    requested, cursor = project.sense()
    assert requested == [LATEST]
    assert project.sense(cursor)[0] == []  # a run that failed is not repeated
    project.launch("claims_unchecked", tags={REFRESH_TAG: "true"})
    assert find_result(project.home).manifest["settings"]["dimensions"] == 12
    assert project.sense(cursor)[0] == []  # February does not see March


def test_a_sharded_asset_with_nothing_left_to_do_still_has_a_shard_step(project):
    """Without one, Dagster's timeline draws all later steps after the run's end."""
    ended = [
        event.step_key for event in project.launch("claims_unchecked").get_step_success_events()
    ]
    shards = {key.split("__")[1].partition(".")[0] for key in ended if "__shard[" in key}
    assert shards >= {"records", "cohort", "patient_embeddings"}
