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
    -- What it says of the person or of a stay. Older data sets use SNOMED's codes and OMOP's visits.
    CASE
        WHEN regexp_matches(meds_code, '^(MEDS_BIRTH|SNOMED//?(184099003|3950001)$)') THEN 'birth'
        WHEN regexp_matches(meds_code, '^(MEDS_DEATH|SNOMED//?419620001$)') THEN 'death'
        WHEN regexp_matches(meds_code, '(?i)^(GENDER|SEX)/') THEN 'sex'
        WHEN regexp_matches(meds_code, '^(HOSPITAL_ADMISSION|Visit//?(IP|ERIP)$)') THEN 'admission'
        WHEN starts_with(meds_code, 'HOSPITAL_DISCHARGE') THEN 'discharge'
    END AS fact
FROM split;

CREATE OR REPLACE VIEW source_codes AS
SELECT parts.code_system, parts.code, description, parent_codes
FROM meds_codes
INNER JOIN meds_code_parts AS parts ON meds_codes.code = parts.meds_code
UNION ALL BY NAME FROM no_codes;

CREATE OR REPLACE VIEW source_events AS
SELECT
    subject_id AS patient_id,
    time,
    time AS service_date,
    parts.code_system,
    parts.code,
    coalesce(numeric_value, value) AS value,
    doctor_id,
    specialty,
    CASE
        WHEN fact IN ('birth', 'death', 'sex', 'discharge')
            THEN 'birth, death, demographic or discharge destination'
        WHEN time IS NULL THEN 'static measurement (no time)'
    END AS exclusion
FROM meds_data
INNER JOIN meds_code_parts AS parts ON meds_data.code = parts.meds_code
UNION ALL BY NAME FROM no_events;
