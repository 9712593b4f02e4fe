"""The steps of one run, side by side in its process.

Dagster executes a process's steps one at a time, and a process for each would import the libraries
again. So once Dagster has made and checked the records, the run's other steps start here as soon as
their inputs exist, and each Dagster step waits for its own. If one fails, it and those that follow
it are left to Dagster, which does them in order and reports the failure.
"""

import sys
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from importlib import import_module
from threading import Event, Semaphore

from me2vec_pipeline.defs import staleness
from me2vec_pipeline.defs.graph import STEPS
from me2vec_pipeline.defs.snapshot import Inputs, Snapshot
from me2vec_pipeline.defs.step import Step, load
from me2vec_pipeline.errors import NotApplicable, NotEnoughData
from me2vec_pipeline.numerics.sparse import THREADS
from me2vec_pipeline.numerics.threads import WORKER, one_thread
from me2vec_pipeline.progress import STOP, stop_if_asked
from me2vec_pipeline.storage.store import Output
from me2vec_pipeline.tracking import client

STEPS_AT_ONCE = min(THREADS, 3)  # each takes its own memory, and most spread over several cores
# Beyond this, steps take turns. Each fills the cores for most of its time, and two at once would
# take well over half as much memory again.
_MOST_EVENTS = 8_000_000
# A training loop gives up Python's lock at every operation, and by default waits 5 ms to regain it.
_SWITCH_SECONDS = 0.0005
# A library that one thread is halfway through importing breaks others: SciPy looks for torch, and
# Dagster's queries for the part of SQLAlchemy that MLflow brings in.
_IMPORTED_FIRST = ("torch", "sqlalchemy.orm")


class Overlap:
    def __init__(self, snapshot: Snapshot, planned: Sequence[Step]) -> None:
        """It takes those of the `planned` steps that need only the records and each other."""
        self._snapshot, self._held = snapshot, ExitStack()
        self._waiting: list[Step] = []
        self._made: dict[str, Future[Output]] = {}
        for step in filter(snapshot.wants, planned):
            needed = {STEPS[name] for name in step.upstream} - {STEPS["records"], *self._waiting}
            if step.upstream and not any(map(snapshot.wants, needed)):
                self._waiting.append(step)

    def wait_for(self, step: Step, inputs: Inputs) -> Output | None:
        """What was made for this step, unless that failed. Raises why it makes nothing."""
        if "records" in inputs:
            steps, self._waiting = self._waiting, []
            if len(steps) > 1 and not staleness.is_up_to_date(
                self._snapshot, inputs["records"], steps
            ):
                self._start(steps, inputs["records"])
        made = self._made.get(step.name)
        error = made and made.exception()
        if all(each.done() for each in self._made.values()):
            self.close()  # someone's own assets may follow, and get all threads
        if isinstance(error, NotEnoughData | NotApplicable):
            raise error
        return made.result() if made and not error else None

    def close(self) -> None:
        """Stops the steps that are under way."""
        self._held.close()

    def _start(self, steps: list[Step], records: Output) -> None:
        for name in _IMPORTED_FIRST:
            import_module(name)
        for step in steps:
            load(step.function)
        self._held.enter_context(one_thread())
        self._held.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        is_large = records.summary["counts"]["events"] > _MOST_EVENTS
        turns, stop = Semaphore(1 if is_large else STEPS_AT_ONCE), Event()
        threads = ThreadPoolExecutor(len(STEPS), WORKER, STOP.set, (stop,))
        self._held.enter_context(threads)
        self._held.callback(stop.set)
        self._made["records"] = threads.submit(lambda: records)
        for step in steps:
            self._made[step.name] = threads.submit(self._make, step, turns)
        threads.submit(self._make_mlflow_ready)

    def _make(self, step: Step, turns: Semaphore) -> Output:
        upstream = {name: self._made[name] for name in step.upstream if name in self._made}
        inputs = {name: made.result() for name, made in upstream.items() if not made.exception()}
        if upstream.keys() - inputs.keys() - set(step.does_without):
            raise CancelledError
        self._snapshot.refuse_misfits(inputs)
        with turns:
            stop_if_asked()
            return self._snapshot.build(step, inputs)

    def _make_mlflow_ready(self) -> None:
        """While the encoder leaves a core idle. If this fails, sending the run says so."""
        if doctors := self._made.get("doctor_embeddings"):
            wait([doctors])
            stop_if_asked()
            client.make_ready(self._snapshot.home)
