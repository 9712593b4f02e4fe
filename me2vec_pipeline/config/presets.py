"""Presets: named values of the settings."""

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
    "study": {"cases_need_risk_code": False, "match_on": []},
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

# The paper's study of chronic lymphocytic leukemia, in the ICD-10-CM of the synthetic claims. The
# paper does not publish its control criteria, so the risk codes are our own: raised or odd blood
# counts, anaemia, swollen nodes or spleen, fatigue, sweats, weight loss, chest or sinus infections.
CLL_STUDY: dict[str, Any] = {
    "name": "cll",
    "case_codes": ["C91.1"],
    "risk_codes": ["D72", "D64", "D69.6", "R59", "R16.1", "R53", "R61", "R63.4", "J18", "J01"],
}


def preset_layers(preset: object, source: object) -> list[dict[str, Any]]:
    """The values that lie under the user's own, lowest first."""
    layers: list[dict[str, Any]] = [{"study": CLL_STUDY}] if source == "synthetic" else []
    if preset == "paper":
        layers += [PAPER_MODEL, PAPER_DATA_RULES]
        if source == "eicu":
            layers.append({"cohort": PAPER_EICU_COHORT})
    return layers
