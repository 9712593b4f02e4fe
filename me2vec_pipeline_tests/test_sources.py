"""One contract for all five sources, with counts reconciled against SQL written apart from them."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from me2vec_pipeline.cohorts import cohort
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.storage import contract
from me2vec_pipeline_tests.helpers import (
    cli,
    events_of,
    icu_tables,
    loaded,
    vectors,
    write_eicu,
    write_tables,
)

# Each lists one patient id an event, from the files under $1.
INDEPENDENT = {
    "eicu": """
        SELECT patientunitstayid FROM read_csv([$1 || '/admissionDx.csv.gz', $1 || '/diagnosis.csv.gz',
            $1 || '/treatment.csv.gz'], union_by_name = true)
        UNION ALL SELECT patientunitstayid FROM read_csv($1 || '/medication.csv.gz', all_varchar = true)
        WHERE drugordercancelled = 'No' AND coalesce(drugname, drughiclseqno) NOTNULL""",
    "synpuf": """
        SELECT DESYNPUF_ID FROM (
            UNPIVOT (FROM read_csv([$1 || '/*Claims*', $1 || '/*Drug*'], union_by_name = true, all_varchar = true)
                     WHERE coalesce(CLM_FROM_DT, SRVC_DT) NOTNULL)
            ON COLUMNS('^(ICD9_DGNS_CD_|ICD9_PRCDR_CD_|HCPCS_CD_|PROD_SRVC_ID)'))""",
    "omop": """
        SELECT person_id FROM read_csv([$1 || '/CONDITION_OCC*', $1 || '/PROCEDURE_OCC*', $1 || '/D*_EXPOSURE.csv',
            $1 || '/MEASUREMENT.csv', $1 || '/OBSERVATION.csv'], union_by_name = true, all_varchar = true)""",
    "meds": """
        SELECT subject_id FROM read_parquet($1 || '/*.parquet')
        WHERE time NOTNULL AND code NOT LIKE 'MEDS_%' AND code NOT LIKE 'HOSPITAL_DISCHARGE%'""",
    "claims": "SELECT patient_id FROM read_csv($1 || '/claims.csv')",
}
PUBLIC = {
    "eicu": "eicu_demo",
    "synpuf": "synpuf_500",
    "omop": "omop_synthea",
    "meds": "meds_mimic_demo",
}


@pytest.mark.parametrize("source", INDEPENDENT)
def test_a_source_keeps_the_contract_and_exports_every_event(source, public, claims, tmp_path):
    folder = public(PUBLIC[source]) if source in PUBLIC else claims
    with loaded(source, folder) as (db, _, settings):
        cohort.build_samples(db, settings)
        assert not any((contract.check_records(db) | contract.check_samples(db)).values())

    cli(
        "run",
        "--source",
        source,
        "--input",
        folder,
        "--home",
        tmp_path / "home",
        "--no-checks",
        "--set",
        "dimensions=16",
    )
    cli("export", "--home", tmp_path / "home", "--out", tmp_path / "out")
    expected = (
        duckdb.sql(INDEPENDENT[source].replace("$1", f"'{folder}'"))
        .df()
        .iloc[:, 0]
        .astype(str)
        .value_counts()
    )
    events = pd.read_parquet(tmp_path / "out" / "events.parquet")
    assert events.patient_id.value_counts().to_dict() == expected.to_dict()
    patients, embedded = vectors(tmp_path / "out" / "patients.parquet")
    assert sorted(patients.patient_id) == sorted(expected.index)
    assert np.isfinite(embedded).all() and len(np.unique(embedded, axis=0)) > 0.9 * len(embedded)
    for table in ("services", "doctors"):
        ids = f"{table[:-1]}_id"
        assert set(events[ids].dropna()) <= set(
            pd.read_parquet(tmp_path / "out" / f"{table}.parquet")[ids]
        )


def test_one_population_in_three_layouts_gives_the_same_events(tmp_path):
    found = []
    for layout, suffix in (
        ("claims", "csv"),
        ("omop", "csv"),
        ("omop", "parquet"),
        ("meds", "parquet"),
    ):
        cli(
            "generate",
            "--out",
            tmp_path / (layout + suffix),
            "--patients",
            60,
            "--layout",
            layout,
            "--format",
            suffix,
        )
        found.append(events_of(layout, tmp_path / (layout + suffix)))
    assert len(found[0]) > 1000 and all(events == found[0] for events in found)


def test_omop_falls_back_to_source_values_and_the_visits_provider(tmp_path):
    write_tables(
        tmp_path,
        PERSON="person_id,gender_concept_id,year_of_birth\n1,8532,1950",
        CONCEPT="concept_id,concept_name,vocabulary_id,concept_code\n5,Asthma,SNOMED,195967001\n6,Cardiology,Specialty,06",
        PROVIDER="provider_id,specialty_concept_id,specialty_source_value\n7,6,x\n8,0,Surgery",
        VISIT_OCCURRENCE="visit_occurrence_id,person_id,visit_concept_id,visit_start_date,provider_id\n3,1,9202,2020-01-01,8",
        CONDITION_OCCURRENCE="""person_id,condition_concept_id,condition_start_date,condition_source_value,provider_id,visit_occurrence_id
            1,5,2020-01-01,J45,7,3
            1,0,2020-01-02,204.10,,3
            1,99,2020-01-03,x,,
            1,0,2020-01-04,,,""",
    )
    assert [event[2:] for event in events_of("omop", tmp_path)] == [
        ("SNOMED:195967001", "7"),
        ("DX:20410", "8"),
        ("OMOP:99", None),
    ]
    with loaded("omop", tmp_path) as (db, quality, _):
        assert db.sql("SELECT specialty FROM cohort_doctors").fetchall() == [
            ("Cardiology",),
            ("Surgery",),
        ]
        assert {
            "table": "events",
            "finding": "neither a concept nor a source value",
            "rows": 1,
            "place": "",
        } in quality


def test_eicu_tables_may_have_any_case_and_format(tmp_path):
    folder = write_eicu(tmp_path / "eicu", *icu_tables(20))
    expected = events_of("eicu", folder)
    pd.read_csv(folder / "diagnosis.csv").to_parquet(folder / "DIAGNOSIS.parquet")
    (folder / "diagnosis.csv").unlink()
    pd.read_csv(folder / "patient.csv").to_csv(folder / "Patient.csv.gz", index=False)
    assert events_of("eicu", folder) == expected
    (folder / "treatment.csv").unlink()
    with pytest.raises(UserError, match="lacks the eICU table treatment"):
        events_of("eicu", folder)


def test_the_contract_counts_what_breaks_it(tmp_path):
    stays = [(1, 1, 0, 100, "admit", 1, "Floor"), (1, 2, 0, 100, "admit", 1, "Floor")]
    with loaded("eicu", write_eicu(tmp_path / "eicu", stays)) as (db, _, _):
        assert {rule: rows for rule, rows in contract.check_records(db).items() if rows} == {
            "patients has one row for each patient_id": 1
        }
