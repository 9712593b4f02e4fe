-- The paper's case-control design. A case's index date is the first case code; the window is the
-- `lookback_days` that end `gap_days` before it. Each person who never has a case code is offered
-- the index date of one eligible case, drawn by a hash of their id, and judged by the same rules at
-- that date. So cases and controls come from the same calendar time.
CREATE TABLE listed_services AS
WITH entries AS (
    SELECT 'case' AS list, unnest(getvariable('case_codes')::VARCHAR[]) AS entry
    UNION ALL
    SELECT 'exclusion', unnest(getvariable('exclusion_codes')::VARCHAR[])
    UNION ALL
    SELECT 'risk', unnest(getvariable('risk_codes')::VARCHAR[])
)

SELECT DISTINCT list, service
FROM record_services, entries
WHERE code_matches(
    canonical_system(code_system),
    code,
    CASE WHEN contains(entry, ':') THEN canonical_system(split_part(entry, ':', 1)) END,
    trim(regexp_replace(entry, '^[^:]*:', ''))
);

CREATE TABLE study_people AS
SELECT patient_id, birth_date, last_event, first_case, first_exclusion, first_risk
FROM known_patients
INNER JOIN event_spans USING (patient_id)
LEFT JOIN (
    SELECT
        patient_id,
        min(time) FILTER (list = 'case') AS first_case,
        min(time) FILTER (list = 'exclusion') AS first_exclusion,
        min(time) FILTER (list = 'risk') AS first_risk
    FROM known_events
    INNER JOIN listed_services USING (service)
    GROUP BY patient_id
) USING (patient_id);

CREATE MACRO judged_at_index_date(dated) AS TABLE
WITH windows AS (
    SELECT
        *,
        index_date::TIMESTAMP - to_days(getvariable('gap_days')) AS prediction_time,
        prediction_time - to_days(getvariable('lookback_days')) AS window_start,
        date_sub('year', birth_date::DATE, index_date) AS age_years
    FROM query_table(dated)
    INNER JOIN study_people USING (patient_id)
),

with_records AS (
    SELECT DISTINCT patient_id
    FROM windows
    INNER JOIN known_events USING (patient_id)
    WHERE time BETWEEN window_start AND prediction_time
)

SELECT
    patient_id,
    index_date,
    window_start,
    prediction_time,
    CASE
        WHEN age_years NOT BETWEEN getvariable('min_age') AND getvariable('max_age')
            THEN '2 outside the age range'
        WHEN first_exclusion::DATE <= index_date THEN '3 has an exclusion code'
        WHEN getvariable('continuous_enrolment') AND (
            NOT EXISTS (
                FROM observation
                WHERE observation.patient_id = windows.patient_id
                    AND first_day <= window_start AND last_day >= index_date
            )
            -- Without enrolment, only a later event shows that someone was still in care.
            OR (NOT has_enrolment() AND last_event::DATE < index_date)
        ) THEN '4 not observed from the window''s start to the index date'
        WHEN len(getvariable('risk_codes')::VARCHAR[]) > 0
            AND (first_case IS NULL OR getvariable('cases_need_risk_code'))
            AND NOT coalesce(first_risk <= prediction_time, false)
            THEN '5 no risk code by the prediction time'
        WHEN patient_id NOT IN (FROM with_records) THEN '6 no events in the window'
    END AS exclusion
FROM windows;

CREATE TABLE case_dates AS
SELECT patient_id, first_case::DATE AS index_date FROM study_people WHERE first_case IS NOT NULL;

CREATE TABLE cases AS FROM judged_at_index_date(case_dates);

CREATE TABLE control_dates AS
WITH eligible_cases AS (
    SELECT index_date, row_number() OVER (ORDER BY index_date, patient_id) - 1 AS slot
    FROM cases
    WHERE exclusion IS NULL
),

drawn AS (
    SELECT
        patient_id,
        md5_number_lower(patient_id) % nullif((SELECT count(*) FROM eligible_cases), 0) AS slot
    FROM study_people
    WHERE first_case IS NULL
)

FROM drawn LEFT JOIN eligible_cases USING (slot);

INSERT INTO candidates
SELECT getvariable('name'), patient_id, window_start, prediction_time, 1, exclusion
FROM cases
UNION ALL
SELECT
    getvariable('name'),
    patient_id,
    window_start,
    prediction_time,
    0,
    CASE
        WHEN slot IS NULL THEN '1 no eligible case to match'
        WHEN exclusion IS NOT NULL THEN exclusion
        WHEN row_number() OVER (PARTITION BY slot, exclusion ORDER BY md5_number_upper(patient_id))
            > getvariable('controls_per_case') THEN '7 its case has enough controls'
    END
FROM judged_at_index_date(control_dates)
INNER JOIN control_dates USING (patient_id);
