"""A run's steps, side by side."""

import threading
import time

import pytest

from me2vec_pipeline.defs import overlap
from me2vec_pipeline.defs.graph import STEPS
from me2vec_pipeline.errors import NotEnoughData
from me2vec_pipeline.progress import progress
from me2vec_pipeline.storage.store import Output


class Steps:
    """A snapshot whose steps do only what a test gives them to do."""

    def __init__(self, folder, **work):
        self.folder, self.work, self.built = folder, work, []

    def build(self, step, inputs):
        assert set(inputs) == set(step.upstream)
        self.work.get(step.name, lambda: None)()
        self.built.append(step.name)
        return Output(self.folder / step.name, {})

    def start(self, *names):
        running = overlap.Overlap(self, [STEPS[name] for name in ("records", "cohort", *names)])
        assert running.wait_for(
            STEPS["cohort"], {"records": Output(self.folder, {"counts": {"events": 9}})}
        )
        return running

    wants = refuse_misfits = lambda *_: True


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(overlap, "STEPS_AT_ONCE", 2)
    monkeypatch.setattr(overlap.Overlap, "_are_made", lambda *_: False)
    monkeypatch.setattr(overlap.client, "make_ready", lambda _: None)


def test_independent_steps_run_at_the_same_time_and_only_planned_ones(tmp_path):
    meet = threading.Barrier(2, timeout=30).wait
    steps = Steps(tmp_path, samples=meet, doctor_embeddings=meet)
    names = ("samples", "service_embeddings", "doctor_embeddings")
    running = steps.start(*names, "risk_models")  # which lacks its sample model
    assert all(running.wait_for(STEPS[name], {}) for name in names)
    assert not running.wait_for(STEPS["risk_models"], {})
    running.close()
    assert sorted(steps.built) == sorted(["cohort", *names])


def test_a_failed_step_and_those_after_it_are_left_to_dagster(tmp_path):
    steps = Steps(tmp_path, service_embeddings=lambda: 1 / 0)
    names = ("samples", "service_embeddings", "doctor_embeddings")
    running = steps.start(*names)
    assert [bool(running.wait_for(STEPS[name], {})) for name in names] == [True, False, False]
    running.close()


def test_a_step_that_makes_nothing_says_why_without_a_second_try(tmp_path):
    def too_few():
        raise NotEnoughData("No code is shared.")

    running = Steps(tmp_path, service_embeddings=too_few).start(
        "service_embeddings", "doctor_embeddings"
    )
    with pytest.raises(NotEnoughData, match="No code is shared"):
        running.wait_for(STEPS["service_embeddings"], {})
    assert not running.wait_for(STEPS["doctor_embeddings"], {})
    running.close()


def test_the_end_of_a_run_stops_the_steps_that_are_under_way(tmp_path):
    begun = threading.Event()

    def train():
        for _ in progress(range(6000), "Training"):
            begun.set()
            time.sleep(0.01)

    steps = Steps(tmp_path, service_embeddings=train)
    running = steps.start("service_embeddings", "doctor_embeddings")
    assert begun.wait(30)
    running.close()
    assert steps.built == ["cohort"]
