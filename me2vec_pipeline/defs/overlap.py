"""The steps of one run, side by side in its process.

Dagster executes a process's steps one at a time, and a process for each would import the libraries
again. So once Dagster has made and checked the records, the run's other steps start here as soon as
their inputs exist, and each Dagster step waits for its own. If one fails, it and those that follow
it are left to Dagster, which does them in order and reports the failure.
"""

import ctypes
import platform
import sys
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from importlib import import_module
from threading import Condition, Event

import pyarrow as pa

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
# Beyond this, steps take turns. At 100 million events, two at once took 3.9 GB for little gain.
_MOST_EVENTS = 20_000_000
# A training loop gives up Python's lock at every operation, and by default waits 5 ms to regain it.
_SWITCH_SECONDS = 0.0005
# A library that one thread is halfway through importing breaks others: SciPy looks for torch, and
# Dagster's queries for the part of SQLAlchemy that MLflow brings in.
_IMPORTED_FIRST = ("torch", "sqlalchemy.orm")


class Overlap:
    def __init__(self, snapshot: Snapshot, planned: Sequence[Step]) -> None:
        """It takes those of the `planned` steps that need only the records and each other."""
        self._snapshot, self._held, self._step_ended = snapshot, ExitStack(), Condition()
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
            if len(steps) > 1 and not self._are_made(steps, inputs["records"]):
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

    def _are_made(self, steps: list[Step], records: Output) -> bool:
        """A run with nothing to do should not wait for the libraries."""
        outcome = staleness.last_outcomes(self._snapshot).get(self._snapshot.partition)
        return staleness.is_current(self._snapshot, outcome, records.summary, steps)

    def _start(self, steps: list[Step], records: Output) -> None:
        for name in _IMPORTED_FIRST:
            import_module(name)
        for step in steps:
            load(step.function)
        self._held.enter_context(one_thread())
        self._held.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        is_large = records.summary["counts"]["events"] > _MOST_EVENTS
        lanes, stop = 1 if is_large else STEPS_AT_ONCE, Event()
        threads = self._held.enter_context(ThreadPoolExecutor(lanes + 1, WORKER, STOP.set, (stop,)))
        self._held.callback(stop.set)
        self._made = {name: Future() for name in ("records", *(step.name for step in steps))}
        self._made["records"].set_result(records)
        for _ in range(lanes):
            threads.submit(self._work_through, steps)
        threads.submit(self._make_mlflow_ready)

    def _work_through(self, left: list[Step]) -> None:
        while step := self._take_next(left):
            try:
                self._made[step.name].set_result(self._make(step))
            except BaseException as error:
                self._made[step.name].set_exception(error)
            with self._step_ended:
                self._step_ended.notify_all()
            _return_freed_memory()

    def _take_next(self, left: list[Step]) -> Step | None:
        """The first whose upstream steps have ended, once there is one."""
        with self._step_ended:
            while left:
                for step in left:
                    if all(made.done() for made in self._upstream(step).values()):
                        left.remove(step)
                        return step
                self._step_ended.wait()
        return None

    def _upstream(self, step: Step) -> dict[str, Future[Output]]:
        return {name: self._made[name] for name in step.upstream if name in self._made}

    def _make(self, step: Step) -> Output:
        stop_if_asked()
        upstream = self._upstream(step)
        inputs = {name: made.result() for name, made in upstream.items() if not made.exception()}
        if upstream.keys() - inputs.keys() - set(step.does_without):
            raise CancelledError
        self._snapshot.refuse_misfits(inputs)
        return self._snapshot.build(step, inputs)

    def _make_mlflow_ready(self) -> None:
        """While the encoder leaves a core idle. If this fails, sending the run says so."""
        if doctors := self._made.get("doctor_embeddings"):
            wait([doctors])
            stop_if_asked()
            client.make_ready(self._snapshot.home)


def _return_freed_memory() -> None:
    """Both allocators keep it for the thread that freed it, so a run's peak would rise with each step."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
