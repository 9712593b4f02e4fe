"""How input is read."""

from typing import Literal

from pydantic import Field

from me2vec_pipeline.config.section import Section


class ReadingSettings(Section):
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read 03/04/2014. Unset: as the file's other dates show."""
    max_unreadable_share: float = Field(default=0.01, ge=0, le=1)
    """The run stops when more of a file's rows than this cannot be read."""
    keep_time: bool = False
    """Whether claims keep their time of day. With a label table they always do."""
    memory_limit_gb: float = Field(default=4.0, ge=0.25)
    """DuckDB spills to disk above this."""
