-- The rules that every task shares, for its samples and its list alike. They follow the person
-- across a change of patient id.
--
-- `asked` has a row for each prediction that the task considers, with any `exclusion` of its own.
-- No `window_start` means all earlier records. Where there is a `member_on`, the person must be
-- alive and enrolled on that day.
CREATE OR REPLACE TABLE placed AS
SELECT
    asked.* EXCLUDE (exclusion),
    patient,
    people.person_id,
    getvariable('follows_person') AS follows_person,
    date_sub('year', people.birth_date, prediction_time) AS age_years,
    people.birth_date,
    people.sex,
    people.site,
    first_day AS observed_from,
    last_day AS observed_until,
    died_on,
    CASE
        WHEN exclusion IS NOT NULL THEN exclusion
        WHEN patient IS NULL THEN 'A not in the cohort'
        WHEN member_on IS NOT NULL AND (first_day IS NULL OR died_on <= member_on)
            THEN 'B not alive and enrolled'
        WHEN getvariable('washout_days') > 0
            AND coalesce(prediction_time::DATE - first_day < getvariable('washout_days'), true)
            THEN 'C enrolled for fewer than ' || getvariable('washout_days') || ' days'
        WHEN age_years < getvariable('min_age')::INTEGER OR age_years > getvariable('max_age')::INTEGER
            THEN 'D outside the age range'
        WHEN age_years IS NULL AND getvariable('needs_age') THEN 'E age not known'
        WHEN coalesce(people.sex, '') != getvariable('only_sex')::VARCHAR THEN 'E not of the stated sex'
        WHEN getvariable('needs_inclusion_code') AND NOT has_code(codes, 'inclusion_codes', window_end)
            THEN 'F no inclusion code'
        WHEN getvariable('needs_risk_code') AND NOT has_code(codes, 'risk_codes', window_end)
            THEN 'G no risk code'
        WHEN has_code(codes, 'exclusion_codes', window_end) THEN 'H has an exclusion code'
        WHEN has_code(codes, 'case_codes', window_end) THEN 'H has had a case code'
    END AS exclusion
FROM asked
LEFT JOIN known_patients AS people USING (patient_id)
LEFT JOIN (SELECT patient_id, patient FROM cohort_patients) USING (patient_id)
LEFT JOIN listed_people USING (person_id)
LEFT JOIN observation
    ON people.person_id = observation.person_id
    AND coalesce(member_on, prediction_time::DATE) BETWEEN first_day AND last_day;

CREATE OR REPLACE TABLE judged AS
WITH shared_ids AS (
    SELECT person_id, patient FROM cohort_patients QUALIFY count(*) OVER (PARTITION BY person_id) > 1
),

eligible AS (
    SELECT
        placed.rowid AS candidate,
        coalesce(shared_ids.patient, placed.patient) AS patient,
        placed.patient AS own_patient,
        window_start,
        window_end
    FROM placed
    LEFT JOIN (FROM shared_ids WHERE getvariable('follows_person')) AS shared_ids USING (person_id)
    WHERE exclusion IS NULL
),

windows AS (
    SELECT
        candidate,
        count(*) AS events,
        min(time) AS first_event,
        max(time) AS last_event,
        max(time) FILTER (patient = own_patient) AS last_own_event
    FROM cohort_events
    INNER JOIN eligible USING (patient)
    WHERE time <= window_end AND coalesce(time >= window_start, true) AND known_by(available_at, window_end)
        AND known_by(withdrawn_at, window_end) IS NOT true
    GROUP BY candidate
),

-- A member with several ids is asked about once a day, under the id of their latest event.
former_ids AS (
    SELECT candidate
    FROM windows
    INNER JOIN placed ON candidate = placed.rowid
    SEMI JOIN shared_ids USING (person_id)
    WHERE member_on IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY person_id, prediction_time ORDER BY last_own_event DESC NULLS LAST, patient) > 1
)

SELECT
    placed.* REPLACE (
        coalesce(window_start, least(first_event, prediction_time)) AS window_start,
        CASE
            WHEN exclusion IS NOT NULL THEN exclusion
            WHEN events IS NULL THEN 'I no events in the window'
            WHEN window_start IS NULL AND member_on - last_event::DATE > 730 AND NOT records_departures
                THEN 'J no event for two years'
            WHEN candidate IN (FROM former_ids) THEN 'K a former id of the same person'
            WHEN events NOT BETWEEN getvariable('fewest_events') AND getvariable('most_events')
                THEN 'L too few or too many events in the window'
        END AS exclusion
    )
FROM placed
CROSS JOIN enrolment_facts
LEFT JOIN windows ON candidate = placed.rowid;

DROP TABLE placed;
