-- MEDS subjects, and their hospital stays where admissions and discharges are coded.
CREATE OR REPLACE VIEW source_patients AS
SELECT
    subject_id AS patient_id,
    subject_id AS person_id,
    min(time) FILTER (starts_with(code, 'MEDS_BIRTH')) AS birth_date,
    min(time) FILTER (starts_with(code, 'MEDS_DEATH')) AS death_date,
    read_sex(regexp_replace(
        min(code) FILTER (code ILIKE 'GENDER/%' OR code ILIKE 'SEX/%'), '^.*/', ''
    )) AS sex,
    NULL::VARCHAR AS site,
    NULL::TIMESTAMP AS known_at
FROM meds_data
GROUP BY subject_id;

CREATE OR REPLACE VIEW source_encounters AS
WITH admissions AS (
    SELECT DISTINCT subject_id, time
    FROM meds_data
    WHERE starts_with(code, 'HOSPITAL_ADMISSION') AND time IS NOT NULL
),

discharges AS (
    SELECT subject_id, time, bool_or(ends_with(code, '//DIED')) AS died
    FROM meds_data
    WHERE starts_with(code, 'HOSPITAL_DISCHARGE') AND time IS NOT NULL
    GROUP BY subject_id, time
)

SELECT
    admissions.subject_id AS patient_id,
    NULL::VARCHAR AS hospital_stay_id,
    'inpatient' AS setting,
    admissions.time AS start_time,
    discharges.time AS end_time,
    NULL::BIGINT AS visit_number,
    NULL::VARCHAR AS disposition,
    discharges.died AS died_in_hospital,
    admissions.time AS known_at
FROM admissions
ASOF LEFT JOIN discharges
    ON admissions.subject_id = discharges.subject_id AND admissions.time <= discharges.time;
