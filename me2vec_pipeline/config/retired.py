"""Settings that no longer exist, each with what to do in its place.

Whatever names one today is refused with that step. `storage/migrations.py` takes them out of the
settings that earlier releases stored.
"""

_REMOVE = "Remove it: it made no difference on real data."
_BLEND = "Remove it. In place of setting all three blend weights to 0, set services.blend = false."

RETIRED = {
    "services.identity_weight": _BLEND,
    "services.word_weight": _BLEND,
    "services.hierarchy_weight": _BLEND,
    "services.graph_weight": _REMOVE,
    "services.neighbours": _REMOVE,
    "services.smoothing": _REMOVE,
    "patients.ridge": _REMOVE,
    "patients.doctor_weight": _REMOVE,
    "patients.rarity": "Rename it to patients.idf.",
    "study.continuous_enrolment": "Set study.washout_days to the days of enrolment that you require.",
    "study.cases_need_risk_code": "Remove it: study.risk_codes holds for cases and controls alike.",
}
