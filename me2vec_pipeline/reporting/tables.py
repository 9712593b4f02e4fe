"""Tables for people: as plain text for terminals and as Markdown for Dagster and MLflow."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tabulate import tabulate

from me2vec_pipeline.config.secrets import redact

Row = Mapping[str, Any]


def cell(value: Any) -> str:
    if value is None or value != value:  # missing, or NaN
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else redact(str(value))


def signed(value: float | None) -> str:
    return "" if value is None else f"{value:+.3f}"


def interval(metrics: Mapping[str, float], name: str, sign: str = "") -> str:
    low, high = metrics.get(f"{name}_low"), metrics.get(f"{name}_high")
    return "" if low is None or high is None else f"{low:{sign}.3f} to {high:{sign}.3f}"


def with_interval(metrics: Mapping[str, float], name: str, sign: str = "") -> str:
    """A metric to three places, with its interval if it has one."""
    if name not in metrics:
        return ""
    ends = interval(metrics, name, sign)
    return f"{metrics[name]:{sign}.3f}" + f" ({ends})" * bool(ends)


def columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def without_empty_columns(rows: Sequence[Row]) -> list[Row]:
    filled = {name for row in rows for name, value in row.items() if value not in (None, "")}
    return [{name: value for name, value in row.items() if name in filled} for row in rows]


def printable(text: str) -> str:
    """Control characters in a user's text could drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def markdown_text(text: str) -> str:
    """MLflow's Markdown honours a backslash before some signs only, so others become entities."""
    text = re.sub(r"[\\`*_\[\]|!~#]", r"\\\g<0>", " ".join(redact(text).split()))
    return re.sub(r"&|<(?!\d)|@|:(?=//)", lambda sign: f"&#{ord(sign[0])};", text)


def as_text(rows: Sequence[Row]) -> str:
    return _table(rows, printable, "plain")


def as_markdown(rows: Sequence[Row]) -> str:
    return _table(rows, markdown_text, "github") if rows else "None."


def _table(rows: Sequence[Row], escape: Callable[[str], str], style: str) -> str:
    names = columns(rows)
    cells = [[escape(cell(row.get(name))) for name in names] for row in rows]
    # Read as numbers, the codes 250.0 and 250.00 would look alike.
    return tabulate(cells, [escape(name) for name in names], style, disable_numparse=True)
