"""The settings model as Dagster config, so that the Launchpad offers and explains every setting."""

from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import dagster as dg
from pydantic import BaseModel

from me2vec_pipeline.config import Values, flatten, merge, resolve
from me2vec_pipeline.config.loading import anchor_paths
from me2vec_pipeline.config.retired import RETIRED
from me2vec_pipeline.config.secrets import has_secrets, redact
from me2vec_pipeline.errors import UserError


def config_schema(current: BaseModel, section: str = "") -> dict[str, dg.Field]:
    """Every field is optional, since what is left out follows the dataset and its preset."""
    schema = {  # or Dagster would refuse these itself, without saying what to do
        setting.partition(".")[2]: dg.Field(
            dg.Any, is_required=False, description=f"Retired. {step}"
        )
        for setting, step in RETIRED.items()
        if setting.startswith(f"{section}.")
    }
    for name, field in type(current).model_fields.items():
        value = getattr(current, name)
        if isinstance(value, BaseModel):
            schema[name] = dg.Field(dg.Shape(config_schema(value, name)), is_required=False)
            continue
        kind: Any = field.annotation if field.annotation in (bool, int, float, str) else dg.Any
        if get_origin(field.annotation) is Literal:
            choices = [dg.EnumValue(choice) for choice in get_args(field.annotation)]
            kind = dg.Enum(f"{type(current).__name__}_{name}", choices)
        description = redact(f"{field.description} Now: {value!r}.")
        schema[name] = dg.Field(kind, is_required=False, description=description)
    return schema


def validated(values: Values, given: Values) -> Values:
    """What was typed into the Launchpad, if it makes sound settings over the dataset's `values`."""
    if any(isinstance(text, str) and has_secrets(text) for text in flatten(given).values()):
        raise UserError(
            "Dagster stores what is typed into the Launchpad. Leave the password out of the URL, "
            "and give it in the environment."
        )
    resolve(merge(values, given))
    return anchor_paths(given, Path.cwd())
