"""Only a run that succeeds publishes."""

import shutil
from functools import cache

import pandas as pd
import pytest
from dagster._core.execution.api import create_execution_plan

from me2vec_pipeline.defs import snapshot
from me2vec_pipeline.defs.graph import steps_of
from me2vec_pipeline.reporting import presentation
from me2vec_pipeline.storage.home import Home, read_json, write_json
from me2vec_pipeline.storage.results import find_result
from me2vec_pipeline_tests.defs.test_graph import Launchpad
from me2vec_pipeline_tests.helpers import cli
from me2vec_pipeline_tests.results import FORMAT_1


@pytest.fixture
def project(finished, tmp_path):
    """A result with its list and its backtest."""
    return Launchpad(Home(shutil.copytree(finished["home"], tmp_path / "home")))


def fail_in(monkeypatch, name):
    build = snapshot.Snapshot.build

    def failing(self, step, inputs):
        assert step.name != name
        return build(self, step, inputs)

    monkeypatch.setattr(snapshot.Snapshot, "build", failing)


@pytest.mark.parametrize("name", ["risk_models", "risk_drift", "result"])
def test_a_failed_run_leaves_the_result_as_it_was(project, monkeypatch, name):
    path = find_result(project.home).path
    before = path.read_bytes()
    if name == "result":
        monkeypatch.setattr(presentation, "result", None)
    else:
        fail_in(monkeypatch, name)
    assert not project.launch("claims_main").success
    assert path.read_bytes() == before


def test_the_result_waits_for_every_step_of_its_run(project):
    """Workers run whatever is ready, so the order must be the plan's and no priority's."""
    plan = create_execution_plan(project.definitions.resolve_job_def("claims_main"))
    parents = plan.get_all_step_deps()

    @cache
    def ancestors(step):
        return set(parents[step]).union(*map(ancestors, parents[step]))

    (last,) = (step for step in parents if step.endswith("result__publish"))
    assert ancestors(last) == parents.keys() - {last}


def test_the_first_score_of_a_result_that_an_earlier_release_left_unchecked(tmp_path):
    fixture = FORMAT_1.with_name("format_2")
    home = Home(shutil.copytree(fixture / "home", tmp_path / "home"))
    path = find_result(home).path
    manifest = read_json(path) | {"checks": []}
    for step in steps_of("evaluation", "risk"):
        del manifest["steps"][step.name], manifest["recipes"][step.name]
    samples = pd.read_parquet(find_result(home).step("samples").folder / "samples.parquet")
    samples[["patient_id", "prediction_time", "label"]].to_csv(tmp_path / "labels.csv", index=False)
    manifest["settings"]["labels"]["file"] = str(tmp_path / "labels.csv")
    write_json(path, manifest)
    cli("score", "--home", home.root, "--out", tmp_path / "list.csv")
    assert pd.read_csv(tmp_path / "list.csv").risk.between(0, 1).sum() > 100
    assert find_result(home).manifest["steps"]["model"] == manifest["steps"]["model"]
