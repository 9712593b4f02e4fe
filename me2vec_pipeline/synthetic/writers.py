"""Writing the synthetic population as claims, OMOP or MEDS, a block of people at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet

from me2vec_pipeline.config import SyntheticSettings
from me2vec_pipeline.synthetic.catalogue import Catalogue
from me2vec_pipeline.synthetic.network import Network
from me2vec_pipeline.synthetic.population import FIRST_DAY, draw_population

PEOPLE_A_BLOCK = 20_000
PATIENTS_A_DOCTOR = 20


def _omop_clinical(prefix: str, date: str, system: str) -> str:
    return f"""SELECT line AS {prefix}_id, patient_id AS person_id, concept_id AS {prefix.split("_")[0]}_concept_id,
                      date AS {date}, doctor_id AS provider_id
               FROM lines WHERE code_system = '{system}' ORDER BY line"""


# For each layout: the tables written once, then those written for every block of people.
LAYOUTS: dict[str, tuple[dict[str, str], dict[str, str]]] = {
    "claims": (
        {
            "providers": "SELECT doctor_id, specialty FROM doctors",
            "codes": "SELECT code_system, code, description FROM codes",
        },
        {
            "claims": """SELECT patient_id, date, code_system, code, doctor_id, encounter_id
                         FROM lines ORDER BY line""",
            "patients": "SELECT patient_id, birth_date, death_date, sex, site FROM persons",
            "enrolment": "SELECT patient_id, enrolment_start, enrolment_end FROM persons",
            "admissions": "SELECT patient_id, admission_date, discharge_date FROM stays",
        },
    ),
    "omop": (
        {
            "provider": """SELECT doctor_id AS provider_id, 0 AS specialty_concept_id,
                                  specialty AS specialty_source_value FROM doctors""",
            "concept": """SELECT concept_id, description AS concept_name,
                                 code_system AS vocabulary_id, code AS concept_code FROM codes""",
        },
        {
            "person": """SELECT patient_id AS person_id,
                                if(sex = 'F', 8532, 8507) AS gender_concept_id,
                                year(birth_date) AS year_of_birth, month(birth_date) AS month_of_birth,
                                day(birth_date) AS day_of_birth, site AS care_site_id FROM persons""",
            "death": "SELECT patient_id AS person_id, death_date FROM persons WHERE death_date NOTNULL",
            "observation_period": """SELECT patient_id AS person_id,
                                            enrolment_start AS observation_period_start_date,
                                            enrolment_end AS observation_period_end_date FROM persons""",
            "visit_occurrence": """SELECT stay_id AS visit_occurrence_id, patient_id AS person_id,
                                          9201 AS visit_concept_id, admission_date AS visit_start_date,
                                          discharge_date AS visit_end_date FROM stays""",
            "condition_occurrence": _omop_clinical(
                "condition_occurrence", "condition_start_date", "ICD10CM"
            ),
            "procedure_occurrence": _omop_clinical(
                "procedure_occurrence", "procedure_date", "HCPCS"
            ),
            "drug_exposure": _omop_clinical("drug_exposure", "drug_exposure_start_date", "DRUG"),
        },
    ),
    "meds": (
        {"metadata/codes": "SELECT code_system || '/' || code AS code, description FROM codes"},
        {
            "data/0": """
                SELECT patient_id AS subject_id, date::TIMESTAMP AS time,
                       code_system || '/' || code AS code, NULL::FLOAT AS numeric_value,
                       doctor_id, specialty
                FROM lines LEFT JOIN doctors USING (doctor_id)
                UNION ALL BY NAME
                SELECT patient_id AS subject_id, birth_date::TIMESTAMP AS time, 'MEDS_BIRTH' AS code
                FROM persons
                UNION ALL BY NAME
                SELECT patient_id AS subject_id, death_date::TIMESTAMP AS time, 'MEDS_DEATH' AS code
                FROM persons WHERE death_date NOTNULL
                UNION ALL BY NAME
                SELECT patient_id AS subject_id, 'GENDER//' || sex AS code FROM persons
                ORDER BY subject_id, time NULLS FIRST, code, doctor_id"""
        },
    ),
}

_BLOCK_VIEWS = f"""
CREATE OR REPLACE MACRO on_day(day) AS DATE '{FIRST_DAY}' + day::INTEGER;
CREATE OR REPLACE MACRO numbered(person) AS 10000000 + getvariable('first_person') + person;
CREATE OR REPLACE VIEW persons AS
SELECT numbered(person) AS patient_id, on_day(-age * 365.25) AS birth_date,
       if(died, on_day("end"), NULL) AS death_date, if(female, 'F', 'M') AS sex, region + 1 AS site,
       on_day(start) AS enrolment_start, on_day("end") AS enrolment_end
FROM people;
CREATE OR REPLACE VIEW stays AS
SELECT numbered(person) * 10000 + admitted AS stay_id, numbered(person) AS patient_id,
       on_day(admitted) AS admission_date, on_day(discharged) AS discharge_date
FROM admissions;
CREATE OR REPLACE VIEW lines AS
SELECT getvariable('first_person') * 10000 + line AS line, numbered(person) AS patient_id,
       on_day(day) AS date, code_system, code, concept_id,
       if(doctor < 0, NULL, 9000000 + doctor) AS doctor_id,
       getvariable('first_person') * 10000 + visit AS encounter_id
FROM events INNER JOIN codes USING (service);
"""


def write_population(
    settings: SyntheticSettings, folder: Path, layout: str = "claims", suffix: str = "parquet"
) -> int:
    """Write the population's tables into `folder` and return its number of events."""
    once, each_block = LAYOUTS[layout]
    open_writer = pyarrow.csv.CSVWriter if suffix == "csv" else pyarrow.parquet.ParquetWriter
    with duckdb.connect() as db, ExitStack() as files:
        writers: dict[str, Any] = {}
        events = 0
        for block, block_events in enumerate(_blocks(db, settings)):
            events += block_events
            for name, query in (each_block if block else once | each_block).items():
                table = db.sql(query).to_arrow_table()
                if name not in writers:
                    path = folder / f"{name}.{suffix}"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    writers[name] = files.enter_context(open_writer(path, table.schema))
                writers[name].write_table(table)
    return events


def _blocks(db: duckdb.DuckDBPyConnection, settings: SyntheticSettings) -> Iterator[int]:
    """Show one block of people after another as views of `db`, yielding each one's event count."""
    rng = np.random.default_rng(settings.seed)
    doctors = settings.doctors or max(20, settings.patients // PATIENTS_A_DOCTOR)
    network, catalogue = Network(doctors, rng), Catalogue(settings.services)
    db.register(
        "doctors",
        pd.DataFrame({"doctor_id": 9000000 + np.arange(doctors), "specialty": network.registered}),
    )
    codes = catalogue.codes.reset_index(names="service")
    db.register("codes", codes.assign(concept_id=2_000_000_001 + codes.service))
    for first in range(0, settings.patients, PEOPLE_A_BLOCK):
        size = min(PEOPLE_A_BLOCK, settings.patients - first)
        population = draw_population(size, settings.years, network, catalogue, rng)
        db.register("people", population.people.reset_index(names="person"))
        db.register("events", population.events.reset_index(names="line"))
        db.register("admissions", population.admissions)
        db.execute(f"SET VARIABLE first_person = {first}::BIGINT; {_BLOCK_VIEWS}")
        yield len(population.events)
