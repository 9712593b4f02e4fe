"""Long work: its progress bars, with a count and the time left, and the way to stop it."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
_QUIET_SECONDS = 1.0
# Only the main thread hears an interrupt, so work on another is given an event to watch.
STOP: ContextVar[Event | None] = ContextVar("stop", default=None)


def stop_if_asked() -> None:
    if (stop := STOP.get()) and stop.is_set():
        raise CancelledError


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Shown on a terminal, where the package logs at the level INFO, as the command line does."""
    hidden = None if logging.getLogger(__package__).isEnabledFor(logging.INFO) else True
    for item in tqdm(items, label, total, False, delay=_QUIET_SECONDS, disable=hidden):
        stop_if_asked()
        yield item
