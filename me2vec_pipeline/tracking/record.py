"""What is logged, and the outbox where it waits."""

import time
import uuid
from dataclasses import asdict, dataclass, field
from typing import Any

from me2vec_pipeline.storage.home import Home, write_json


@dataclass
class Record:
    """One MLflow run. Records of one `identity` add to the same run. Aggregates only."""

    identity: str
    experiment: str
    name: str
    started: float = field(default_factory=time.time)
    status: str = "FINISHED"
    params: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)  # artifact name -> content
    files: list[str] = field(default_factory=list)
    model: str | None = None  # a saved model's folder
    register: bool = False
    children: list[dict[str, Any]] = field(default_factory=list)


def post(home: Home, record: Record) -> None:
    write_json(
        home.folder("outbox") / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.json", asdict(record)
    )
