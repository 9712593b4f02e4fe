"""Bringing what earlier releases stored up to date, as it is loaded."""

from typing import Any

from me2vec_pipeline.config import Values, merge
from me2vec_pipeline.config.retired import RETIRED

FORMAT_1_EVENTS = "format_1_events"  # in a model's `event_rules`
_BLEND_WEIGHTS = ("identity_weight", "word_weight", "hierarchy_weight")


def upgrade_settings(stored: Values) -> Values:
    """Stored settings, whole or only those that a user gave, in today's names. Values that came
    from `--set` are text."""
    values = merge(stored)
    services, patients = values.get("services", {}), values.get("patients", {})
    if all(float(services.get(name, 1)) == 0 for name in _BLEND_WEIGHTS):
        services["blend"] = False
    if "rarity" in patients:
        patients["idf"] = patients["rarity"]
    for section, name in (setting.split(".") for setting in RETIRED):
        values.get(section, {}).pop(name, None)
    return values


def upgrade_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """The manifest of a result or a saved model, or the note on a snapshot with too little data."""
    parts = manifest.keys() & {"settings", "values"}
    upgraded = manifest | {part: upgrade_settings(manifest[part]) for part in parts}
    if manifest.get("format") == 1 and "event_rules" in manifest:
        # What a model of format 1 had no setting for, it did without.
        lacked = {"services": {"crosswalk": False, "lookup_steps": 0}}
        return merge(upgraded, {"settings": lacked, "event_rules": {FORMAT_1_EVENTS: True}})
    return upgraded
