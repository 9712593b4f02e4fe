"""One contract for all five sources, with counts reconciled against SQL written apart from them."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from me2vec_pipeline.cohorts.samples import build_samples
from me2vec_pipeline.errors import UserError
from me2vec_pipeline.sources.records import left_out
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
from me2vec_pipeline_tests.records import records_of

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
                     WHERE coalesce(CLM_FROM_DT, CLM_THRU_DT, SRVC_DT) NOTNULL)
            ON COLUMNS('^(ICD9_DGNS_CD_|ICD9_PRCDR_CD_|HCPCS_CD_|PROD_SRVC_ID)') INTO NAME cell VALUE code)
        QUALIFY NOT regexp_matches(cell, 'DGNS|PRCDR_CD_[2-6]') OR 1 = row_number() OVER (
            PARTITION BY CLM_ID, code, regexp_matches(cell, 'DGNS|PRCDR_CD_[2-6]'))""",
    "omop": """
        SELECT person_id FROM read_csv([$1 || '/CONDITION_OCC*', $1 || '/PROCEDURE_OCC*', $1 || '/D*_EXPOSURE.csv',
            $1 || '/MEASUREMENT.csv', $1 || '/OBSERVATION.csv'], union_by_name = true, all_varchar = true)
        WHERE coalesce(observation_source_value, '') NOT IN ('56051-6', '69453-9', '32624-9')""",
    "meds": """
        SELECT subject_id FROM read_parquet($1 || '/*.parquet')
        WHERE time NOTNULL AND code NOT LIKE 'MEDS_%' AND code NOT LIKE 'HOSPITAL_DISCHARGE%'
            AND code NOT LIKE 'DRG%EXPIRED%'""",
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
        build_samples(db, settings)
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
        "--set",
        "patients.encoder_steps=20",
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
        ("ICD9CM:20410", "8"),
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


def test_omop_reads_values_source_codes_and_shards_and_names_a_second_person(tmp_path):
    header = "person_id,measurement_concept_id,measurement_datetime,value_as_number"
    write_tables(
        tmp_path,
        person="person_id,year_of_birth\n1,1951\n2,1960\n1,1950\n2,1960",
        measurement_001=f"{header}\n1,7,2020-01-01 08:30:00,1.5",
        measurement_002=f"{header}\n1,7,2020-01-02 08:30:00,",
        condition_occurrence="""person_id,condition_concept_id,condition_start_date,condition_source_value,visit_occurrence_id
            2,5,2020-01-01,I50.9,3
            2,5,2020-01-01,I50.9,3""",
        visit_occurrence="""visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_end_date,discharged_to_concept_id
            3,2,32037,2020-01-01,2020-01-05,4216643""",
    )
    records = records_of("omop", tmp_path, check=True)
    assert records.rows("time", "value", "source_service_id", "inpatient") == [
        (pd.Timestamp("2020-01-01 08:30"), 1.5, None, False),
        (pd.Timestamp("2020-01-02 08:30"), None, None, False),
        (pd.Timestamp("2020-01-05"), None, "ICD10CM:I509", True),
    ]
    assert records.patients.birth_date.dt.year.tolist() == [1950, 1960]
    assert records.patients.death_date[1] == pd.Timestamp("2020-01-05")
    (conflict,) = [line for line in left_out(records.quality) if "second" in line]
    assert "person.csv, line 4" in conflict and "person.csv, line 2" in conflict


def test_meds_reads_values_parents_and_the_conventions_of_older_data_sets(tmp_path):
    for folder in ("data/train", "metadata"):
        (tmp_path / folder).mkdir(parents=True)
    days = pd.to_datetime(["1950-03-03", "2020-01-01", "2020-01-02", "2020-01-09"])
    pd.DataFrame(
        {
            "subject_id": 1,
            "time": days,
            "code": ["SNOMED/184099003", "Visit/IP", "LOCAL//7", "SNOMED/419620001"],
            "numeric_value": [None, None, 2.5, None],
            "end": [None, days[3], None, None],
        }
    ).to_parquet(tmp_path / "data/train/0.parquet")
    pd.DataFrame(
        {"code": ["LOCAL//7"], "description": ["weak heart"], "parent_codes": [["ICD10CM/I50.9"]]}
    ).to_parquet(tmp_path / "metadata/codes.parquet")
    records = records_of("meds", tmp_path, check=True)
    assert records.rows("code", "value", "description", "inpatient") == [
        ("IP", None, None, True),
        ("7", 2.5, "weak heart", True),
    ]
    assert list(records.events.parents[1]) == ["ICD10CM:I509"]
    assert records.patients[["birth_date", "death_date"]].iloc[0].tolist() == [days[0], days[3]]
    assert records.encounters.end_time.tolist() == [days[3]]


def test_synpuf_times_a_stays_codes_at_discharge_and_finds_diagnoses_among_its_procedures(public):
    events = records_of("synpuf", public("synpuf_500")).events
    first_stay = events[(events.patient_id == "00013D2EFD8E45D1") & (events.code == "V4502")]
    assert first_stay.time.tolist() == [pd.Timestamp("2010-03-13")]
    procedures = events.service_id[events.service_id.str.startswith("ICD9PROC")]
    assert procedures.str.fullmatch(r"ICD9PROC:\d{3,4}").all() and len(procedures) <= 159


def test_eicu_without_a_care_team_times_drugs_that_have_no_order_time(tmp_path):
    stays = [(1, 1, 0, 9000, "admit", 1, "Home"), (2, 2, 0, 9000, "admit", 1, "Floor")]
    folder = write_eicu(tmp_path / "eicu", stays)
    (folder / "carePlanCareProvider.csv").unlink()
    write_tables(
        folder,
        medication="""patientunitstayid,drugorderoffset,drugstartoffset,drugordercancelled,drugname,drughiclseqno
            1,30,8000,No,,1
            1,0,8000,No,,2
            1,0,-500,No,,3
            1,0,0,No,,4""",
    )
    records = records_of("eicu", folder)
    drugs = records.events[records.events.service_id.str.startswith("HICL")].sort_values("code")
    minutes = (drugs.available_at - records.encounters.start_time[0]).dt.total_seconds() / 60
    assert minutes.tolist() == [30, 8000, 0, 9000]
    assert records.encounters.disposition.tolist() == ["left_hospital", "other"]


def test_two_rows_for_one_unit_stay_are_named(tmp_path):
    stay = (1, 1, 0, 100, "admit", 1, "Floor")
    folder = write_eicu(tmp_path / "eicu", [stay, stay, (1, 1, 0, 200, "admit", 1, "Floor")])
    with pytest.raises(UserError, match=r"patient.csv, line 4: .* line 2, .*unitdischargeoffset"):
        records_of("eicu", folder)


def test_the_contract_counts_what_breaks_it(tmp_path):
    folder = write_eicu(tmp_path / "eicu", [(1, 1, 0, 100, "admit", 1, "Floor")])
    with loaded("eicu", folder) as (db, _, _):
        db.execute("INSERT INTO record_patients FROM record_patients")
        assert {rule: rows for rule, rows in contract.check_records(db).items() if rows} == {
            "patients has one row for each patient_id": 1
        }
