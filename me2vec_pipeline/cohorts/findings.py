"""What a task has to tell its user beside its samples."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Findings:
    notes: list[str] = field(default_factory=list)  # whole sentences, with no count of people
    quality: list[dict[str, Any]] = field(default_factory=list)  # the account of an input's rows
