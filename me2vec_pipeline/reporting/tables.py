"""Tables for people: as plain text for terminals and as Markdown for Dagster and MLflow."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]
MIN_SHOWN_COUNT = 11  # the usual cell-size rule for sharing health statistics


def cell(value: Any) -> str:
    if value is None or value != value:  # missing, or NaN
        return ""
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def masked(count: int | None) -> str:
    return f"<{MIN_SHOWN_COUNT}" if count and count < MIN_SHOWN_COUNT else cell(count)


def with_interval(metrics: Mapping[str, float], name: str, sign: str = "") -> str:
    if name not in metrics:
        return ""
    value, low, high = (format(metrics[name + end], f"{sign}.3f") for end in ("", "_low", "_high"))
    return f"{value} ({low} to {high})"


def check_rows(checks: Mapping[str, Mapping[str, Any]], rival: str = "baseline") -> list[Row]:
    return [
        {
            "check": name if finding["task"] == name else f"{name}/{finding['task']}",
            "metric": finding["headline"],
            "ME2Vec (95% CI)": with_interval(finding["metrics"], finding["headline"]),
            rival: cell(finding["metrics"].get(f"baseline_{finding['headline']}")),
            "verdict": verdict(finding),
        }
        for name, check in checks.items()
        for finding in check["findings"]
    ]


def verdict(finding: Row) -> str:
    if finding["status"] == "passed":
        return finding["message"]
    return f"{finding['status'].replace('warning', 'WARNING')}: {finding['message']}"


def as_text(rows: Sequence[Row]) -> str:
    # Control characters in a user's text could drive the terminal.
    lines = _lines(rows, lambda text: re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def as_markdown(rows: Sequence[Row]) -> str:
    if not rows:
        return "None."
    header, *body = _lines(
        rows, lambda text: re.sub(r"([\\`*_\[\]<>|!&~#:@])", r"\\\1", " ".join(text.split()))
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *body])


def _lines(rows: Iterable[Row], escape: Any) -> list[list[str]]:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return [columns, *([escape(cell(row.get(column))) for column in columns] for row in rows)]
