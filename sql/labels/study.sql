-- A study asks about `everyone`. The label is 1 if the outcome falls from
-- `gap_days` to `horizon_days` later. Someone diagnosed sooner needed no finding, and is no case.
CREATE OR REPLACE TABLE first_cases AS
WITH RECURSIVE case_days AS (
    SELECT DISTINCT person_id, time::DATE AS day FROM listed_events WHERE list = 'case_codes' AND withdrawn_at IS NULL
),

-- Counting each code as early as the spacing allows finds the longest run there is.
counted AS (
    SELECT person_id, min(day) AS day, 1 AS codes FROM case_days GROUP BY person_id
    UNION ALL
    SELECT person_id, min(case_days.day), codes + 1
    FROM counted
    INNER JOIN case_days USING (person_id)
    WHERE codes < getvariable('case_code_count')
        AND case_days.day - counted.day >= getvariable('case_days_apart')
    GROUP BY person_id, codes
)

SELECT
    person_id,
    min(time::DATE) AS first_case,
    person_id IN (SELECT person_id FROM counted WHERE codes = getvariable('case_code_count'))
    OR (getvariable('inpatient_code_suffices') AND bool_or(inpatient) IS true) AS is_confirmed
FROM listed_events
WHERE list = 'case_codes' AND withdrawn_at IS NULL
GROUP BY person_id;

CREATE OR REPLACE TABLE outcome_days AS
SELECT person_id, first_case AS day FROM first_cases WHERE is_confirmed
UNION
SELECT person_id, time::DATE FROM listed_events WHERE list = 'visit_codes' AND withdrawn_at IS NULL
UNION
SELECT person_id, died_on FROM deaths WHERE getvariable('outcome') = 'death'
UNION
FROM recorded_visits;

CREATE OR REPLACE VIEW asked AS
WITH people AS (
    SELECT *, member_on + getvariable('gap_days')::INTEGER AS counts_from
    FROM everyone
    INNER JOIN (SELECT patient_id, person_id FROM cohort_patients) USING (patient_id)
)

SELECT
    people.* EXCLUDE (person_id, counts_from, exclusion),
    coalesce(day <= member_on + getvariable('horizon_days')::INTEGER, false)::INTEGER AS label,
    CASE label WHEN 1 THEN day::TIMESTAMP END AS outcome_time,
    coalesce(first_case, day) AS settled_on,
    NOT is_confirmed AND first_case BETWEEN counts_from AND member_on + getvariable('horizon_days')::INTEGER
        AS is_unconfirmed,
    CASE WHEN member_on > getvariable('last_day') THEN '1 follow-up is not complete by the as-of date' END
        AS exclusion
FROM people
LEFT JOIN first_cases ON people.person_id = first_cases.person_id
ASOF LEFT JOIN outcome_days ON people.person_id = outcome_days.person_id AND counts_from <= day;
