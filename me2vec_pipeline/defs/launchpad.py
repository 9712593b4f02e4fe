"""The settings model as Dagster config, so that the Launchpad offers and explains every setting."""

from typing import Any, Literal, get_args, get_origin

import dagster as dg
from pydantic import BaseModel


def config_schema(current: BaseModel) -> dict[str, dg.Field]:
    """Every field is optional, since what is left out follows the dataset and its preset."""
    schema = {}
    for name, field in type(current).model_fields.items():
        value = getattr(current, name)
        if isinstance(value, BaseModel):
            schema[name] = dg.Field(dg.Shape(config_schema(value)), is_required=False)
            continue
        choices = (
            f" One of: {', '.join(get_args(field.annotation))}."
            if get_origin(field.annotation) is Literal
            else ""
        )
        kind: Any = field.annotation if field.annotation in (bool, int, float, str) else dg.Any
        description = f"{field.description}{choices} Now: {value!r}."
        schema[name] = dg.Field(
            str if choices else kind, is_required=False, description=description
        )
    return schema
