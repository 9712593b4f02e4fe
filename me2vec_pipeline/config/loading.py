"""From TOML files and `key=value` assignments to validated settings."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError

from me2vec_pipeline.config.claims import CLAIMS_COLUMNS
from me2vec_pipeline.config.model import ModelSettings
from me2vec_pipeline.config.presets import PAPER_MODEL, preset_layers
from me2vec_pipeline.config.retired import RETIRED
from me2vec_pipeline.config.secrets import is_url, withhold
from me2vec_pipeline.config.section import Section
from me2vec_pipeline.config.settings import Settings
from me2vec_pipeline.errors import UserError

Values = dict[str, Any]
Model = TypeVar("Model", bound=Section)


def merge(*layers: Mapping[str, Any]) -> Values:
    """Nested values, with later layers winning."""
    merged: Values = {}
    for layer in layers:
        for key, value in layer.items():
            below = merged.get(key)
            if isinstance(value, Mapping):
                value = merge(below if isinstance(below, Mapping) else {}, value)
            merged[key] = value
    return merged


def flatten(values: Mapping[str, Any], prefix: str = "") -> Values:
    flat: Values = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def nest(values: Mapping[str, Any]) -> Values:
    """The reverse of `flatten`."""
    layers = []
    for key, value in values.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        layers.append(value)
    return merge(*layers)


def resolve(values: Mapping[str, Any]) -> Settings:
    """The user's values over their preset's."""
    return validate(Settings, merge(*preset_layers(values), values))


def resolve_model(preset: str, values: Mapping[str, Any]) -> ModelSettings:
    if preset not in ("default", "paper"):
        raise UserError(f"Unknown preset '{preset}': choose default or paper.")
    return validate(ModelSettings, merge(PAPER_MODEL if preset == "paper" else {}, values))


def parse_assignments(assignments: Iterable[str]) -> Values:
    """Read `--set` options. Values stay text until validated, so that 204.10 keeps its zero."""
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key or is_url(key):  # and a URL must not be quoted
            raise UserError("--set takes key=value, as in --set seed=1.")
        value: Any = text
        if text.startswith(("[{", "{")):
            value = _parse_toml(f"value = {text}", f"--set {key}")["value"]
        elif text.startswith("[") or _takes_a_list(key):
            items = (item.strip(" \"'") for item in text.strip("[]").split(","))
            value = [item for item in items if item]
        values[key] = value
    return nest(values)


def read_config(path: Path) -> dict[str, Values]:
    """Each dataset of a config file by name. Top-level values are shared by all of them."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError):
        raise UserError(f"The config file {path} is missing, or is not UTF-8 text.") from None
    shared = _parse_toml(text, str(path))
    datasets = shared.pop("datasets", None) or {str(shared.get("source", "synthetic")): {}}
    if not isinstance(datasets, dict) or not all(isinstance(v, dict) for v in datasets.values()):
        raise UserError(f"{path}: write each dataset as a [datasets.NAME] section.")
    return {
        check_dataset_name(name): anchor_paths(merge(shared, values), path.parent)
        for name, values in datasets.items()
    }


def check_dataset_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
        raise UserError(f"The dataset name '{name}' must be a letter, then letters, digits or _.")
    return name


def anchor_paths(values: Values, folder: Path) -> Values:
    """Make the paths among `values` absolute, so that they hold from any working directory, and
    take the secrets out of URLs."""
    anchored = merge(values)
    for section, key in ((anchored, "input"), (anchored.get("labels"), "file")):
        if isinstance(section, dict) and isinstance(section.get(key), str):
            given = withhold(section[key], folder)
            section[key] = (
                given if is_url(given) else str((folder / Path(given).expanduser()).resolve())
            )
    return anchored


def _parse_toml(text: str, where: str) -> Values:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{where} is not valid TOML: {error}.") from None


def _takes_a_list(key: str) -> bool:
    annotation: Any = Settings
    for part in key.split("."):
        if get_origin(annotation) is dict:  # the part is a name of the user's
            annotation = get_args(annotation)[1]
        else:
            field = getattr(annotation, "model_fields", {}).get(part)
            annotation = field and field.annotation
    return any(get_origin(kind) is list for kind in (annotation, *get_args(annotation)[:1]))


def validate(model: type[Model], values: Values) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        parts = [str(part) for part in first["loc"] if part != "[key]"]
        if first["type"] == "extra_forbidden" or "[key]" in first["loc"]:
            key = ".".join(parts)
            if isinstance(first["input"], Mapping):
                key = next(iter(flatten(first["input"], f"{key}.")), key)
            if key in RETIRED:
                raise UserError(f"The setting '{key}' no longer exists. {RETIRED[key]}") from None
            raise UserError(f"Unknown setting '{key}'.{_suggestion(key)}") from None
        problem = first["msg"].removeprefix("Value error, ")
        subject = f"Setting '{'.'.join(parts)}'" if parts else "Settings"
        raise UserError(f"{subject}: {problem[0].lower()}{problem[1:]}.") from None


def _suggestion(key: str) -> str:
    known = [*flatten(Settings().model_dump()), *(f"columns.{name}" for name in CLAIMS_COLUMNS)]
    close = [name for name in known if name.endswith(f".{key}")]
    close = close or difflib.get_close_matches(key, known, n=1)
    return f" Did you mean '{close[0]}'?" if close else ""
