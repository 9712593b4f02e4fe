"""Keeping BLAS and OpenMP to one thread where the operations are small."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _pools(loaded: tuple[bool, ...]) -> ThreadpoolController:
    """Finding the libraries is slow, so it is done again only when another has been imported."""
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """On small operations their threads mostly wait by spinning. That gains little on an idle
    machine, and is many times slower on a busy one. Results also stop depending on the cores."""
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 1
    with _pools(tuple(name in sys.modules for name in ("scipy.linalg", "sklearn", "torch"))).limit(
        limits=1
    ):
        try:
            if torch:
                torch.set_num_threads(1)
            yield
        finally:
            if torch:
                torch.set_num_threads(threads)
