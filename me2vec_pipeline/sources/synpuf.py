"""CMS DE-SynPUF: claims with a known mapping, and yearly beneficiary files."""

import re

from me2vec_pipeline.config import CodeColumns, Settings
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources import claims
from me2vec_pipeline.sources.claims.layouts import Mapping
from me2vec_pipeline.sources.claims.selection import TableGroup, group_tables
from me2vec_pipeline.sources.reading.reader import Field, Reader, Readings
from me2vec_pipeline.sources.reading.tables import InputTable
from me2vec_pipeline.storage.sql import run_script

_CLAIM = {
    "patient_id": "DESYNPUF_ID",
    "date": "CLM_FROM_DT",
    "through_date": "CLM_THRU_DT",
    "claim_id": "CLM_ID",
}
_FACILITY = _CLAIM | {"doctor_id": "AT_PHYSN_NPI"}
_DIAGNOSES = CodeColumns(columns="ICD9_DGNS_CD_*", system="ICD9CM")
_FACILITY_CODES = [
    _DIAGNOSES,
    CodeColumns(columns="ICD9_PRCDR_CD_1", system="ICD9PROC"),
    # CMS filled the other procedure columns with diagnoses.
    CodeColumns(columns="ICD9_PRCDR_CD_*", system="ICD9CM"),
    CodeColumns(columns="HCPCS_CD_*", system="HCPCS"),
]

# Keyed by the part of the file name that CMS gives each kind. The line and admitting diagnoses
# are not read: they point at, or are superseded by, the claim's own.
CLAIM_FILES = {
    "carrier": Mapping(
        _CLAIM | {"doctor_id": "PRF_PHYSN_NPI_1"},
        [_DIAGNOSES, CodeColumns(columns="HCPCS_CD_*", system="HCPCS", doctor="PRF_PHYSN_NPI_*")],
    ),
    "outpatient": Mapping(_FACILITY, _FACILITY_CODES),
    "inpatient": Mapping(
        _FACILITY | {"admission_date": "CLM_ADMSN_DT", "discharge_date": "NCH_BENE_DSCHRG_DT"},
        _FACILITY_CODES,
    ),
    "prescription": Mapping(
        {"patient_id": "DESYNPUF_ID", "date": "SRVC_DT", "claim_id": "PDE_ID"},
        [CodeColumns(columns="PROD_SRVC_ID", system="NDC")],
    ),
}
BENEFICIARIES = {
    "desynpuf_id": Field("id", "value"),
    "bene_birth_dt": Field("date", "column"),
    "bene_death_dt": Field("date", "column"),
    "bene_sex_ident_cd": Field("id"),
    "sp_state_code": Field("id"),
    "bene_hi_cvrage_tot_mons": Field("integer", "column"),
    "bene_smi_cvrage_tot_mons": Field("integer", "column"),
}


def _of_kind(tables: list[InputTable], kind: str) -> list[InputTable]:
    return [table for table in tables if kind in table.name.lower()]


def select(found: list[InputTable], settings: Settings) -> list[InputTable]:
    if not any(_of_kind(found, kind) for kind in CLAIM_FILES):
        raise UserError(
            "The input has no DE-SynPUF claims: no file name holds Carrier, Outpatient, "
            "Inpatient or Prescription."
        )
    return [table for kind in (*CLAIM_FILES, "beneficiary") for table in _of_kind(found, kind)]


def _claims(tables: list[InputTable]) -> list[TableGroup]:
    return group_tables([(t, m) for kind, m in CLAIM_FILES.items() for t in _of_kind(tables, kind)])


def readings(tables: list[InputTable], settings: Settings) -> Readings:
    people = _of_kind(tables, "beneficiary"), BENEFICIARIES
    return claims.readings_of(_claims(tables)) | {"beneficiaries": people}


def load(reader: Reader, tables: list[InputTable], settings: Settings) -> None:
    claims.load_groups(reader, _claims(tables))
    years = []
    for number, table in enumerate(_of_kind(tables, "beneficiary")):
        if not (year := re.search(r"20\d\d", table.name)):
            raise UserError(f"{table.label} needs its year in its name, as CMS gives it.")
        reader.read(f"beneficiaries_{number}", [table], BENEFICIARIES)
        years.append(f"SELECT *, {year[0]} AS summary_year FROM beneficiaries_{number}")
    if years:
        reader.union("synpuf_beneficiaries", years)
        run_script(reader.db, "sources/synpuf/beneficiaries")
