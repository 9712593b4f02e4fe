"""What a finished run prints."""

import shlex
from pathlib import Path

from me2vec_pipeline.reporting.tables import as_text, check_rows
from me2vec_pipeline.sources.records import left_out
from me2vec_pipeline.storage.results import Result


def run_summary(result: Result, mlflow_url: str | None, home: Path | None) -> str:
    lines = [_title(result), *_left_out(result)]
    if note := result.step("doctor_embeddings").summary["note"]:
        lines.append(note)
    if result.checks:
        lines += ["", as_text(check_rows(result.checks))]
    return "\n".join(
        [*lines, "", _where(home, mlflow_url, "export --out vectors", "writes the vectors")]
    )


def comparison_summary(result: Result, mlflow_url: str | None, home: Path | None) -> str:
    scores = as_text(check_rows(result.manifest["findings"], "best rival"))
    where = _where(home, mlflow_url, "report --out report.html", "writes every table and figure")
    return "\n".join([_title(result), *_left_out(result), "", scores, "", where])


def _title(result: Result) -> str:
    counts, manifest = result.step("cohort").summary["counts"], result.manifest
    sizes = ", ".join(
        f"{counts[name]:,} {name}" for name in ("patients", "doctors", "services", "events")
    )
    synthetic = " The data is synthetic." if manifest["source"] == "synthetic" else ""
    return f"\n{manifest['dataset']} as of {manifest['as_of']}: {sizes}.{synthetic}"


def _left_out(result: Result) -> list[str]:
    return left_out(
        [entry for step in ("records", "samples") for entry in result.step(step).summary["quality"]]
    )


def _where(home: Path | None, mlflow_url: str | None, command: str, does: str) -> str:
    option = f" --home {shlex.quote(str(home))}" if home else ""
    mlflow = f"; this run is at {mlflow_url}" if mlflow_url else ""
    return (
        f"`me2vec {command}{option}` {does}.\n`me2vec ui{option}` opens Dagster and MLflow{mlflow}"
    )
