"""How risk models are fitted."""

from pydantic import Field

from me2vec_pipeline.config.section import Section


class RiskSettings(Section):
    min_cases: int = Field(default=20, ge=5)
    """A task gets no risk model if fewer people than this have the outcome, or lack it."""
    max_samples: int = Field(default=60_000, ge=1_000)
    """The most samples that the risk models learn from, shared among the tasks. Beyond it a
    weighted random sample is drawn, in which a rare outcome keeps all its cases."""
    reasons: int = Field(default=3, ge=0, le=10)
    """The most reasons that the list gives for a person. With 0, scoring is about twice as fast."""

    def samples_each(self, tasks: int) -> int:
        return max(self.max_samples // max(tasks, 1), 1000)
