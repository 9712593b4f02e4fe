-- The cohort design: everyone who is eligible on a day by what was known then, and whether they
-- became a case within `horizon_days`. The ranked list holds the same people.
CREATE OR REPLACE MACRO study_on(day) AS TABLE
SELECT
    people.patient_id,
    day::TIMESTAMP - to_days(getvariable('lookback_days')) AS window_start,
    day::TIMESTAMP AS prediction_time,
    latest_moment(day::TIMESTAMP) AS window_end,
    coalesce(first_case <= day + getvariable('horizon_days')::INTEGER, false) AS coded,
    (coded AND is_case)::INTEGER AS label,
    CASE
        WHEN people.patient IS NULL THEN '1 not in the cohort'
        WHEN members.patient_id IS NULL THEN '2 not alive and enrolled on the index date'
        WHEN day < of_age_from OR day > of_age_until THEN '3 outside the age range'
        WHEN case_known <= day THEN '4 already has a case code'
        WHEN exclusion_known <= day THEN '5 has an exclusion code'
        WHEN active.patient IS NULL THEN '6 no events in the window'
    END AS exclusion
FROM study_people AS people
LEFT JOIN members_on(day) AS members ON people.patient_id = members.patient_id
LEFT JOIN (FROM active_spans WHERE day BETWEEN first_day AND last_day) AS active
    ON people.patient = active.patient;

-- As samples, only those whose outcome is certain. Death ends the follow-up, and completes it.
CREATE OR REPLACE MACRO cohort_candidates(day, last_index_date) AS TABLE
WITH followed AS (
    SELECT patient_id
    FROM observation
    WHERE first_day <= day
        AND (last_day >= day + getvariable('horizon_days')::INTEGER OR last_day = died_on)
)

SELECT
    getvariable('name') AS task,
    * EXCLUDE (coded) REPLACE (
        CASE
            WHEN exclusion IS NOT NULL THEN exclusion
            WHEN day > last_index_date THEN '7 follow-up is not complete by the as-of date'
            WHEN coded AND label = 0 THEN '8 has a case code but does not meet the case rule'
            WHEN label = 0 AND patient_id NOT IN (FROM followed) THEN '9 left during follow-up'
        END AS exclusion
    )
FROM study_on(day);
