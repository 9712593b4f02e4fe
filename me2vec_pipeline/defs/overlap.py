"""The steps of one run, side by side in its process.

Dagster executes a process's steps one at a time, and a process for each would import the libraries
again. So once Dagster has made and checked the records, the run's other steps start here as soon as
their inputs exist, and each Dagster step waits for its own. If one fails, it and those that follow
it are left to Dagster, which does them in order and reports the failure.
"""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from importlib import import_module
from threading import Event, Lock, Semaphore

from me2vec_pipeline.defs.graph import STEPS
from me2vec_pipeline.defs.snapshot import Inputs, Snapshot
from me2vec_pipeline.defs.step import Step, load
from me2vec_pipeline.progress import STOP, stop_if_asked
from me2vec_pipeline.storage.store import Output
from me2vec_pipeline.tracking import client

# Each step takes its own memory, and most spread over several cores.
STEPS_AT_ONCE = min(os.cpu_count() or 1, 3)
# Each of these two fills the cores, and together they would double the peak of memory.
_TAKE_TURNS = {"samples": "service_embeddings"}
# A training loop gives up Python's lock at every operation, and by default waits 5 ms to regain it.
_SWITCH_SECONDS = 0.0005


class Overlap:
    def __init__(self, snapshot: Snapshot, planned: Sequence[Step]) -> None:
        """It takes those of the `planned` steps that need only the records and each other."""
        self._snapshot = snapshot
        self._steps: list[Step] = []
        for step in filter(snapshot.wants, planned):
            needed = {STEPS[name] for name in step.upstream} - {STEPS["records"], *self._steps}
            if step.upstream and not any(map(snapshot.wants, needed)):
                self._steps.append(step)
        self._made: dict[str, Future[Output]] = {}
        self._turns, self._importing, self._stop = Semaphore(STEPS_AT_ONCE), Lock(), Event()
        self._has_imported, self._switch_interval = False, sys.getswitchinterval()
        self._threads = ThreadPoolExecutor(len(STEPS), "step", STOP.set, (self._stop,))

    def wait_for(self, step: Step, inputs: Inputs) -> Output | None:
        """What was made for this step, unless that failed."""
        if not self._made and self._steps and "records" in inputs:
            sys.setswitchinterval(_SWITCH_SECONDS)
            self._made["records"] = self._threads.submit(lambda: inputs["records"])
            for each in self._steps:
                self._made[each.name] = self._threads.submit(self._make, each)
        made = self._made.get(step.name)
        return made.result() if made and not made.exception() else None

    def close(self) -> None:
        self._stop.set()
        self._threads.shutdown()
        sys.setswitchinterval(self._switch_interval)

    def _make(self, step: Step) -> Output:
        snapshot, wanted = self._snapshot, filter(self._made.__contains__, step.upstream)
        inputs = {name: self._made[name].result() for name in wanted}
        snapshot.refuse_misfits(inputs)
        if rival := self._made.get(_TAKE_TURNS.get(step.name, "")):
            wait([rival])
        if step.kind == "python" and not snapshot.store.summary(snapshot.key(step, inputs)):
            self._import_libraries()
        with self._turns:
            stop_if_asked()
            return snapshot.build(step, inputs)

    def _import_libraries(self) -> None:
        """Before any fit: a library that one thread is halfway through importing breaks others."""
        with self._importing:
            if not self._has_imported:
                import_module("torch")
                for step in self._steps:
                    load(step.function)
                self._has_imported = True
                self._threads.submit(self._make_mlflow_ready)

    def _make_mlflow_ready(self) -> None:
        """Or else the run would end with seconds on one core. Sending reports any failure."""
        with self._turns:
            stop_if_asked()
            client.make_ready(self._snapshot.home)
