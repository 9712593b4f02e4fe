"""Names that claims extracts commonly use. They only ever make proposals, never a silent choice."""

import re

from me2vec_pipeline.config import CodeColumns

_COLUMN_ALIASES = {
    "patient_id": "member_id bene_id desynpuf_id person_id subject_id enrolid patid pat_id "
    "patientid memberid mbr_id beneficiary_id mrn patient member",
    "date": "service_date date_of_service dos svcdate svc_date svc_dt srvc_dt clm_from_dt from_date "
    "from_dt claim_date claim_start_date event_date fill_date fill_dt dispensing_date visit_date "
    "fst_dt servicedate time",
    "code": "service_code concept_code event_code billing_code",
    "code_system": "code_type codetype vocabulary vocabulary_id system",
    "description": "code_description long_description long_title descr desc",
    "doctor_id": "npi provider_id rendering_npi provider_npi prov_id provid physician_id "
    "prescriber_id prescriber_npi prescribing_npi at_physn_npi prf_physn_npi provider doctor",
    "specialty": "speciality provider_specialty prov_specialty primary_specialty stdprov taxonomy",
    "encounter_id": "claim_id clm_id visit_id hadm_id claim_number",
    "known_at": "received_date receipt_date paid_date paid_dt processed_date pddate",
    "birth_date": "dob date_of_birth birthdate bene_birth_dt birth_dt",
    "birth_year": "year_of_birth yob dobyr",
    "death_date": "dod date_of_death deathdate bene_death_dt death_dt",
    "sex": "gender gender_code sex_code",
    "site": "hospital_id facility_id region",
    "admission_date": "admit_date admdate admit_dt admsn_dt clm_admsn_dt admittime",
    "discharge_date": "disch_date disdate disch_dt dschrg_dt nch_bene_dschrg_dt dischtime",
    "enrolment_start": "enrollment_start enrollment_start_date enrolment_start_date coverage_start "
    "eligibility_start elig_start eligeff dtstart",
    "enrolment_end": "enrollment_end enrollment_end_date enrolment_end_date coverage_end "
    "eligibility_end elig_end eligend dtend",
}
ALIASES = {alias: name for name, aliases in _COLUMN_ALIASES.items() for alias in aliases.split()}

# The first match wins. Each may end in a line number.
_CODE_ALIASES = {
    "ICD9PROC": r"icd_?9_(prcdr|proc|procedure)(_cd|_code)?",
    "ICD10PCS": r"icd_?10_?(pcs|prcdr|proc|procedure)(_cd|_code)?",
    "ICD9CM": r"icd_?9(_?cm)?(_dgns|_dx|_diag)?(_cd|_code)?",
    "ICD10CM": r"icd_?10(_?cm)?(_dgns|_dx|_diag)?(_cd|_code)?",
    "DX": r"(icd|icd_dgns|dgns|dx|diag|diagnosis|pdx|primary_diagnosis)(_cd|_code)?",
    "HCPCS": r"(hcpcs|cpt|cpt4)(_cd|_code)?",
    "PX": r"(icd_prcdr|px|proc|prcdr|procedure)(_cd|_code)?",
    "NDC": r"(ndc|ndcnum|prod_srvc_id)(_cd|_code)?",
    "DRUG": r"(drug|drug_name|drug_code|medication|generic_name)",
}


def guess_columns(header: list[str]) -> dict[str, str]:
    """Standard name -> the column that probably means it, for those the header lacks."""
    guesses: dict[str, str] = {}
    for alias, name in ALIASES.items():
        if alias in header and name not in header:
            guesses.setdefault(name, alias)
    return guesses


def guess_codes(header: list[str]) -> list[CodeColumns]:
    stems = dict.fromkeys(
        re.sub(r"(?<!^icd)(?<!^icd1)(?<!^icd_)(?<!^icd_1)\d+$", "*", c) for c in header
    )
    doctors = [
        s for s in stems if "*" in s and ALIASES.get(s.rstrip("_*"), s.rstrip("_*")) == "doctor_id"
    ]
    groups = []
    for stem in stems:
        for system, alias in _CODE_ALIASES.items():
            if re.fullmatch(rf"{alias}(_?\*)?", stem):
                doctor = doctors[0] if doctors and "*" in stem else None
                groups.append(CodeColumns(columns=stem, system=system, doctor=doctor))
                break
    return groups
