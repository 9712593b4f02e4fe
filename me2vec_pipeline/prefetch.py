"""A stream whose items are made on one core while they are used on another."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def prefetched(items: Iterable[Item]) -> Generator[Item, None, None]:
    """The same items in the same order. At most one waits."""
    waiting = ([item] for item in items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, waiting, None)
        while made := coming.result():
            coming = pool.submit(next, waiting, None)
            yield made.pop()
