-- Claims. Each claims_* view joins all the input tables that have that role's columns.
CREATE OR REPLACE VIEW source_events AS
SELECT
    patient_id,
    date AS time,
    code_system,
    code,
    description,
    doctor_id,
    specialty,
    encounter_id,
    -- A claim cannot be received before its service.
    greatest(known_at, date) AS known_at,
    NULL::VARCHAR AS exclusion
FROM claims_events
UNION ALL BY NAME FROM no_events;

CREATE OR REPLACE VIEW source_patients AS
SELECT
    patient_id,
    coalesce(min(person_id), patient_id) AS person_id,
    coalesce(
        -- A two-digit year such as 45 reads as 2045, which is after every record.
        min(CASE
            WHEN birth_date > (SELECT max(date) + INTERVAL 1 YEAR FROM claims_events)
                THEN birth_date - INTERVAL 100 YEAR
            ELSE birth_date
        END),
        min(try(make_timestamp(birth_year, 7, 1, 0, 0, 0)))
    ) AS birth_date,
    min(possible_date(death_date)) AS death_date,
    min(read_sex(sex)) AS sex,
    min(site) AS site,
    NULL::TIMESTAMP AS known_at
FROM claims_demographics
GROUP BY patient_id;

CREATE OR REPLACE VIEW source_encounters AS
SELECT
    patient_id,
    NULL::VARCHAR AS hospital_stay_id,
    'inpatient' AS setting,
    admission_date AS start_time,
    possible_date(discharge_date) AS end_time,
    NULL::BIGINT AS visit_number,
    NULL::VARCHAR AS disposition,
    NULL::BOOLEAN AS died_in_hospital,
    min(greatest(known_at, admission_date)) AS known_at
FROM claims_admissions
WHERE admission_date IS NOT NULL
GROUP BY patient_id, admission_date, discharge_date;

CREATE OR REPLACE VIEW source_enrolment AS
SELECT DISTINCT patient_id, enrolment_start AS start_time, possible_date(enrolment_end) AS end_time
FROM claims_enrolment
WHERE enrolment_start IS NOT NULL;

CREATE OR REPLACE VIEW source_doctors AS
SELECT doctor_id, specialty FROM claims_providers;

CREATE OR REPLACE VIEW source_codes AS
SELECT code_system, code, description FROM claims_dictionary UNION ALL BY NAME FROM no_codes;
