"""How a step of the graph is declared."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from pkgutil import resolve_name
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from me2vec_pipeline.config import Settings
from me2vec_pipeline.reporting import presentation
from me2vec_pipeline.storage.code_version import code_version
from me2vec_pipeline.storage.store import Output

Group = Literal["embedding", "evaluation", "risk", "comparison"]


@dataclass(frozen=True, eq=False)
class Step:
    """Its asset or checks, its key in the store and its place in a manifest follow from this."""

    name: str
    function: str
    """`module:name`, imported only when there is something to build. It is called with a folder to
    fill, the settings and each upstream output by name, and returns a summary of aggregates."""
    description: str
    upstream: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    """The settings that it reads, as sections or dotted names."""
    group: Group = "embedding"
    kind: str = "python"
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Constants for a function that serves several steps."""
    external: str | None = None
    """A context manager over the snapshot that gives what it reads from outside the graph."""
    by_content: bool = False
    """Whether it reads only the rows of its upstream steps, so that equal rows keep its key."""
    per_shard: str | None = None
    """A second function of that package, called with each `shard` of the cohort and the `prepared`
    output of the first. Each call is a Dagster step, and all their files end in one folder."""
    per_file: bool = False
    """Whether workers first share the reading of its input's files, as Dagster steps."""
    data_checks: tuple[str, ...] = ()
    """The checks of its own summary, which run in every job and can stop it."""
    checks_on: str | None = None
    """Makes it the checks of that asset, and no asset itself."""
    checks: Mapping[str, str] = field(default_factory=dict)
    """Their names and descriptions, where these are not the step's own."""
    wanted: Callable[[Settings, str], bool] = lambda settings, partition: True
    repeats: str | None = None
    """Makes it that step over again, on other inputs."""
    does_without: tuple[str, ...] = ()
    """The upstream steps that may have made nothing."""
    shown: Callable[[str, Output, str], dict[str, Any]] = presentation.step
    """Its asset's metadata, from its name, its output and the source."""
    then: str | None = None
    """A function of the run, the inputs and the output that follows it, and gives more metadata."""

    @property
    def partitioned(self) -> bool:
        return bool(self.upstream)

    @property
    def check_descriptions(self) -> Mapping[str, str]:
        return self.checks or {self.name: self.description}

    @property
    def is_essential(self) -> bool:
        """Whether a snapshot cannot be made if this step makes nothing."""
        return self.group != "risk" and not self.repeats

    @property
    def code_version(self) -> str:
        return code_version(self.function.partition(".")[0])

    def chosen(self, settings: Settings) -> dict[str, Any]:
        """The values of the settings that it reads."""
        values = {name: reduce(getattr, name.split("."), settings) for name in self.settings}
        return to_jsonable_python(values, exclude={"reading": {"memory_limit_gb"}})


@dataclass(frozen=True)
class External:
    """What a step reads from outside the graph."""

    fingerprint: object  # enters the key
    arguments: Mapping[str, Any] = field(default_factory=dict)
    confirm: Callable[[], None] = lambda: None  # raises if it changed while the step ran


def load(function: str) -> Callable[..., Any]:
    return resolve_name(f"me2vec_pipeline.{function}")
