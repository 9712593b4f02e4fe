"""Only a run that succeeds publishes."""

import shutil
from functools import cache

import pytest
from dagster._core.execution.api import create_execution_plan

from me2vec_pipeline.defs import snapshot
from me2vec_pipeline.reporting import presentation
from me2vec_pipeline.storage.home import Home
from me2vec_pipeline.storage.results import find_result
from me2vec_pipeline_tests.defs.test_graph import Launchpad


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
