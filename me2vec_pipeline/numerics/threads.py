"""Cores are shared out by whole fits, and BLAS and OpenMP are kept to one thread inside each."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from functools import cache
from importlib import import_module
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from me2vec_pipeline.numerics.sparse import CORES
from me2vec_pipeline.progress import stop_if_asked

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_EVENTS_AT_ONCE = 30_000_000
_PLENTY = 4  # items for each worker, with which they stay busy and more threads only get in the way
WORKER = "side-by-side"
# The limits are the whole process's, so callers on other threads take turns to save and restore
# them. A thread whose name begins with `WORKER` shares the turn of the one that started it.
_turn = threading.RLock()


@cache
def _pools(loaded: tuple[bool, ...]) -> ThreadpoolController:
    """`threadpool_limits` looks for the libraries on every call. That takes 4 ms, and one patient's
    vector needs several calls in 20 ms, so they are looked for again only after an import."""
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """On small operations their threads mostly wait by spinning. That gains little on an idle
    machine, and is many times slower on a busy one. Results also stop depending on the cores."""
    # Importing waits for a thread that is halfway through it.
    torch = import_module("torch") if "torch" in sys.modules else None
    pools = _pools(tuple(name in sys.modules for name in ("scipy.linalg", "sklearn", "torch")))
    with nullcontext() if threading.current_thread().name.startswith(WORKER) else _turn:
        threads = torch.get_num_threads() if torch else 1
        with pools.limit(limits=1):
            try:
                if torch:
                    torch.set_num_threads(1)
                yield
            finally:
                if torch:
                    torch.set_num_threads(threads)


def side_by_side(
    work: Callable[[Item], Outcome], items: Iterable[Item], events: int = 1
) -> list[Outcome]:
    """`work` on each item, on as many cores as there is memory for when each fit reads `events`."""
    if len(items := list(items)) > 1:
        # Any of them may need torch, and SciPy crashes on one that another thread is importing.
        import_module("torch")

    def attend(item: Item) -> Outcome:
        stop_if_asked()
        return work(item)

    workers, callers = max(1, min(CORES.get(), _EVENTS_AT_ONCE // max(events, 1))), copy_context()
    if len(items) >= _PLENTY * workers:
        callers.run(CORES.set, CORES.get() // workers)
    pool = ThreadPoolExecutor(workers, WORKER)
    with one_thread():
        try:
            return list(pool.map(lambda item: callers.copy().run(attend, item), items))
        finally:
            pool.shutdown(cancel_futures=True)
