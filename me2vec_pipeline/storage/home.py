"""The home: the one folder that holds everything a run leaves behind."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage.drafts import UNFINISHED, atomic_file
from me2vec_pipeline.storage.migrations import upgrade_settings

FORMAT = 3
_RESULT_FOLDERS = ("store", "drafts", "results", "comparisons", "too_small", "datasets", "outbox")
OWN_NAMES = (
    *_RESULT_FOLDERS,
    *("negative_controls", "materialized"),
    *("checksums", "locks", "running", "dagster", "mlflow", "logs", "downloads"),
    *("home.json", "ports.json"),
)


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def locate(cls, root: str | Path | None = None) -> Self:
        """`root`, else ME2VEC_HOME, else ./.me2vec. Nothing is created."""
        home = cls(Path(root or os.environ.get("ME2VEC_HOME") or ".me2vec").expanduser().resolve())
        marker = read_json(home.root / "home.json")
        if marker and marker["format"] > FORMAT:
            raise UserError(f"{home.root} was written by a newer me2vec. Upgrade to open it.")
        return home

    def create(self) -> Self:
        """Also marks an older home as of this format, whose outputs join the old ones unchanged."""
        if read_json(self.root / "home.json") == {"format": FORMAT}:
            return self
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        names = {path.name for path in self.root.iterdir() if UNFINISHED not in path.name}
        if "home.json" not in names and (taken := names.intersection(_RESULT_FOLDERS)):
            raise UserError(
                f"{self.root} already holds '{min(taken)}'. Give the home a folder of its own."
            )
        # Where the folder has the user's files too, only our own are hidden from git and others.
        shared = names - {".gitignore", *OWN_NAMES}
        if not shared:
            self.root.chmod(0o700)
        patterns = [f"/{name}" for name in OWN_NAMES] if shared else ["*"]
        with (self.root / ".gitignore").open("a") as ignored:
            print("", *patterns, sep="\n", file=ignored)
        write_json(self.root / "home.json", {"format": FORMAT})
        return self

    def folder(self, *parts: str) -> Path:
        path = self.root.joinpath(*parts)
        (self.root / parts[0]).mkdir(mode=0o700, parents=True, exist_ok=True)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def datasets(self) -> dict[str, dict[str, Any]]:
        """The values that each dataset was last run with."""
        found = {path.stem: read_json(path) for path in sorted(self.root.glob("datasets/*.json"))}
        return {name: upgrade_settings(v) for name, v in found.items() if v is not None}

    def record_dataset(self, name: str, values: dict[str, Any]) -> None:
        write_json(self.folder("datasets") / f"{name}.json", values)


def read_json(path: Path) -> Any:
    """None where there is no such file, or it is damaged: the next run writes it again."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def write_json(path: Path, value: Any, durable: bool = True, private: bool = True) -> None:
    with atomic_file(path, durable) as draft:
        draft.touch(0o600 if private else 0o666)
        draft.write_text(json.dumps(value, indent=1, default=str, allow_nan=False), "utf-8")
