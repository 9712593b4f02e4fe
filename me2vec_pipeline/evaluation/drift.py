"""The drift check: which services lie elsewhere than in the anchor snapshot, after the rotation."""

from pathlib import Path

from me2vec_pipeline.config import Settings
from me2vec_pipeline.evaluation.verdicts import Finding, summarize
from me2vec_pipeline.storage.store import Output, Summary

MOVED_COSINE = 0.5
_NAMED = 5


def drift(folder: Path, settings: Settings, aligned_embeddings: Output) -> Summary:
    aligned = aligned_embeddings.summary
    if aligned["anchor"] is None:
        finding = Finding("drift", "not applicable", "there is no earlier anchor snapshot")
    elif aligned["median_cosine"] is None:
        finding = Finding("drift", "too little data", "no common service is shared with the anchor")
    else:
        moved = [f"{m['service']} (cosine {m['cosine']:.2f})" for m in aligned["moved"][:_NAMED]]
        finding = Finding(
            "drift",
            "passed" if aligned["median_cosine"] >= MOVED_COSINE else "warning",
            f"moved most since {aligned['anchor']}: {'; '.join(moved)}",
            metrics={"median_cosine": aligned["median_cosine"]},
        )
    return summarize("drift", [finding])
