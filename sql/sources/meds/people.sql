-- MEDS subjects, and their hospital stays where admissions and discharges are coded.
CREATE TABLE meds_facts AS
SELECT subject_id, time, "end", meds_code, fact, input_row
FROM meds_data
INNER JOIN meds_code_parts ON meds_data.code = meds_code
WHERE fact IS NOT NULL;

CREATE OR REPLACE VIEW source_patient_rows AS
SELECT
    subject_id AS patient_id,
    CASE WHEN fact = 'birth' THEN time END AS birth_date,
    CASE WHEN fact = 'death' THEN time END AS death_date,
    CASE WHEN fact = 'sex' THEN regexp_replace(meds_code, '^.*/', '') END AS sex,
    input_row
FROM meds_facts
UNION ALL BY NAME FROM no_patient_rows;

CREATE OR REPLACE VIEW source_encounters AS
WITH admissions AS (
    SELECT subject_id, time, max("end") AS stated_end
    FROM meds_facts
    WHERE fact = 'admission' AND time IS NOT NULL
    GROUP BY subject_id, time
),

discharges AS (
    SELECT
        subject_id,
        time,
        min(read_disposition(nullif(regexp_replace(meds_code, '^\w+/*', ''), ''))) AS disposition
    FROM meds_facts
    WHERE fact = 'discharge' AND time IS NOT NULL
    GROUP BY subject_id, time
)

SELECT
    admissions.subject_id AS patient_id,
    NULL::VARCHAR AS hospital_stay_id,
    'inpatient' AS setting,
    admissions.time AS start_time,
    coalesce(stated_end, discharges.time) AS end_time,
    NULL::BIGINT AS visit_number,
    CASE WHEN end_time::DATE = discharges.time::DATE THEN disposition END AS disposition,
    CASE WHEN end_time::DATE = discharges.time::DATE THEN disposition = 'died' END AS died_in_hospital,
    admissions.time AS known_at
FROM admissions
ASOF LEFT JOIN discharges
    ON admissions.subject_id = discharges.subject_id AND admissions.time <= discharges.time;
