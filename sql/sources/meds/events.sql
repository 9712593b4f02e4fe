-- MEDS events. The standard leaves codes free, so these are its ETLs' conventions:
-- VOCABULARY/code, or KIND//part//part with MIMIC's DIAGNOSIS//ICD//10//I10 as a special case.
CREATE TABLE meds_code_parts AS
WITH split AS (
    SELECT
        code AS meds_code,
        regexp_extract(code, '^(DIAGNOSIS|PROCEDURE)//ICD//(9|10)//(.+)$', ['kind', 'version', 'code'])
            AS icd,
        regexp_extract(code, '^(\w[\w -]*)//?(.+)$', ['system', 'code']) AS plain
    FROM (SELECT DISTINCT code FROM meds_data)
)

SELECT
    meds_code,
    CASE
        WHEN icd.kind = 'DIAGNOSIS' THEN 'ICD' || icd.version || 'CM'
        WHEN icd.kind = 'PROCEDURE' THEN CASE icd.version WHEN '9' THEN 'ICD9PROC' ELSE 'ICD10PCS' END
        ELSE nullif(plain.system, '')
    END AS code_system,
    coalesce(nullif(icd.code, ''), nullif(plain.code, ''), meds_code) AS code,
    (SELECT min(description) FROM meds_codes WHERE meds_codes.code = meds_code) AS description,
    -- Vectors hold care, never an outcome or a demographic.
    regexp_matches(
        meds_code,
        '(?i)^(MEDS_BIRTH|MEDS_DEATH|GENDER|SEX|RACE|ETHNICITY|HOSPITAL_DISCHARGE)($|/)'
    ) AS describes_person
FROM split;

CREATE OR REPLACE VIEW source_events AS
SELECT
    subject_id AS patient_id,
    time,
    parts.code_system,
    parts.code,
    parts.description,
    doctor_id,
    specialty,
    NULL::VARCHAR AS encounter_id,
    NULL::TIMESTAMP AS known_at,
    CASE
        WHEN parts.describes_person THEN 'birth, death, demographic or discharge destination'
        WHEN time IS NULL THEN 'static measurement (no time)'
    END AS exclusion
FROM meds_data
INNER JOIN meds_code_parts AS parts ON meds_data.code = parts.meds_code
UNION ALL BY NAME FROM no_events;
