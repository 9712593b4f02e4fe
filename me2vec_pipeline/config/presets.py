"""Presets: named values of the settings."""

from collections.abc import Mapping
from typing import Any

PAPER_MODEL: dict[str, Any] = {
    "services": {
        "solver": "walks",
        "journey_share": 0.0,
        "blend": False,
        "crosswalk": False,
        "lookup_steps": 0,
    },
    "doctors": {
        "classifier": "attention",
        "count_prior": False,
        "dropout": 0.0,
        "referral_share": 0.0,
        "schedule": "plateau",
        "batch_size": 512,
        "epochs": 100,
        "max_steps": 1_000_000,
    },
    "patients": {"solver": "gradient", "sublinear": False, "idf": False, "recency": 0.0},
}

PAPER_DATA_RULES: dict[str, Any] = {
    "readmission": {"rule": "not_last_visit"},
    "evaluation": {"protocol": "single_fit"},
}

PAPER_EICU_COHORT: dict[str, Any] = {
    "medications": False,
    "drop_repeats": True,
    "min_events": 5,
    "min_code_count": 100,
    "require_specialty": True,
    "attending": "any",
    "sample_events": [10, 400],
}

PAPER_STUDY: dict[str, Any] = {"design": "case_control", "match_on": [], "gap_days": 182}

# The paper's question, in the ICD-10-CM of the synthetic claims: who will be diagnosed with chronic
# lymphocytic leukemia, at least six months from now?
CLL_STUDY: dict[str, Any] = {"name": "cll", "case_codes": ["C91.1"], "gap_days": 182}


def preset_layers(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The values that lie under the user's own, lowest first."""
    source, layers = values.get("source", "synthetic"), []
    study, studies = (
        section if isinstance(section := values.get(name), Mapping) else {}
        for name in ("study", "studies")
    )
    if source == "synthetic" and not (studies or study.keys() & {"case_codes", "outcome"}):
        layers.append({"study": CLL_STUDY})
    if values.get("preset") == "paper":
        matched = {"study": PAPER_STUDY, "studies": dict.fromkeys(studies, PAPER_STUDY)}
        layers += [PAPER_MODEL, PAPER_DATA_RULES, matched]
        if source == "eicu":
            layers.append({"cohort": PAPER_EICU_COHORT})
    return layers
