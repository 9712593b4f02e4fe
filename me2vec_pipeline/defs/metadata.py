"""A step's summary, as Dagster metadata and in the MLflow record."""

import base64
from typing import Any

import dagster as dg

from me2vec_pipeline.reporting.tables import as_markdown
from me2vec_pipeline.storage.store import Output
from me2vec_pipeline.tracking import Record

_TABLES = ("quality", "attrition", "code_systems", "preview", "moved")
_FACTS = ("first_known", "last_known", "anchor", "note", "seconds")


def present(asset: str, output: Output, record: Record) -> dict[str, Any]:
    """Add the output to `record`, and return its metadata."""
    summary = output.summary
    counts = summary.get("counts", {})
    metadata = counts | {name: summary[name] for name in _FACTS if summary.get(name)}
    metadata |= {"reused": output.reused, "folder": dg.MetadataValue.path(output.folder)}
    record.tags |= {f"{asset}.{name}": str(count) for name, count in counts.items()}
    for name in filter(summary.get, _TABLES):
        table = as_markdown(summary[name])
        metadata[name] = dg.MetadataValue.md(table)
        record.texts[f"{asset}_{name}.md"] = table
    for image in sorted(output.folder.glob("*.png")):
        encoded = base64.b64encode(image.read_bytes()).decode()
        metadata[f"{image.stem}_plot"] = dg.MetadataValue.md(
            f"![plot](data:image/png;base64,{encoded})"
        )
        record.files.append(str(image))
    if losses := summary.get("losses"):
        metadata["final_loss"] = losses[-1]
        record.curves[f"loss/{asset}"] = losses
    return metadata
