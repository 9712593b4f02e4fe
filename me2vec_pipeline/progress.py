"""Progress bars, with a count and the time left, for work that takes more than a moment."""

import logging
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
_QUIET_SECONDS = 1.0


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """Shown on a terminal, where the package logs at the level INFO, as the command line does."""
    wanted = logging.getLogger(__package__).isEnabledFor(logging.INFO)
    return tqdm(items, label, total, False, delay=_QUIET_SECONDS, disable=None if wanted else True)
