"""Settings that no longer exist, which older configs, homes and saved models still name."""

import logging
from collections.abc import Mapping
from functools import cache
from typing import Any

log = logging.getLogger(__name__)


def without_retired(
    section: str, values: Mapping[str, Any], fixed_at: Mapping[str, float]
) -> dict[str, Any]:
    """The other `values`. One that asks for more than the value it is now `fixed_at` is logged."""
    for name in sorted(fixed_at.keys() & values.keys()):
        if not is_number(values[name], fixed_at[name]):
            _say_ignored(f"{section}.{name}")
    return {name: value for name, value in values.items() if name not in fixed_at}


def is_number(value: object, number: float) -> bool:
    """`--set` gives text, and a file a number."""
    return str(value).removesuffix(".0") == f"{number:g}"


@cache
def _say_ignored(setting: str) -> None:
    log.warning("The setting %s no longer exists, and is ignored. Remove it.", setting)
