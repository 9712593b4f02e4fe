-- What a study needs to know of each person: their first listed codes, and whether they are a case.
CREATE TABLE study_people AS
WITH RECURSIVE case_days AS (
    SELECT DISTINCT patient_id, time::DATE AS day FROM listed_events WHERE list = 'case_codes'
),

-- Counting each code as early as the spacing allows finds the longest run there is.
counted AS (
    SELECT patient_id, min(day) AS day, 1 AS codes FROM case_days GROUP BY patient_id
    UNION ALL
    SELECT patient_id, min(case_days.day), codes + 1
    FROM counted
    INNER JOIN case_days USING (patient_id)
    WHERE codes < getvariable('case_code_count')
        AND case_days.day - counted.day >= getvariable('case_days_apart')
    GROUP BY patient_id, codes
),

firsts AS (
    SELECT
        patient_id,
        min(time::DATE) FILTER (list = 'case_codes') AS first_case,
        min(available_at::DATE) FILTER (list = 'case_codes') AS case_known,
        bool_or(inpatient) FILTER (list = 'case_codes') AS coded_in_hospital,
        min(time::DATE) FILTER (list = 'exclusion_codes') AS first_exclusion,
        min(available_at::DATE) FILTER (list = 'exclusion_codes') AS exclusion_known,
        min(available_at::DATE) FILTER (list = 'risk_codes') AS risk_known
    FROM listed_events
    GROUP BY patient_id
)

SELECT
    patient,
    patient_id,
    known_patients.birth_date::DATE AS born,
    known_patients.sex,
    (born + to_years(getvariable('min_age')))::DATE AS of_age_from,
    (born + to_years(getvariable('max_age') + 1))::DATE - 1 AS of_age_until,
    firsts.* EXCLUDE (patient_id, coded_in_hospital),
    patient_id IN (SELECT patient_id FROM counted WHERE codes = getvariable('case_code_count'))
    OR (getvariable('inpatient_code_suffices') AND coalesce(coded_in_hospital, false)) AS is_case
FROM known_patients
LEFT JOIN firsts USING (patient_id)
LEFT JOIN cohort_patients USING (patient_id);
