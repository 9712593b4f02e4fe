-- When each person's care would have been recorded: enrolment spans, joined across short breaks
-- and cut at death. A source without enrolment observes from the first event to the as-of date.
CREATE TABLE IF NOT EXISTS first_events AS
SELECT person_id, min(first_event) AS first_event
FROM (
    SELECT patient, min(time) AS first_event
    FROM cohort_events
    WHERE NOT getvariable('has_enrolment')
    GROUP BY patient
)
INNER JOIN cohort_patients USING (patient)
GROUP BY person_id;

CREATE TABLE IF NOT EXISTS deaths AS
SELECT person_id, min(least(death_date, fatal_stay_end))::DATE AS died_on
FROM known_patients
LEFT JOIN (
    SELECT patient_id, max(end_time) AS fatal_stay_end
    FROM known_encounters
    WHERE died_in_hospital
    GROUP BY patient_id
) USING (patient_id)
GROUP BY person_id
HAVING died_on IS NOT NULL;

CREATE TABLE IF NOT EXISTS enrolment_facts AS
-- An enrolment table often stops a little before the last claim. The last day on which a good share
-- of its members' cover ends is then the end of the table, and not of their cover.
WITH common_endings AS (
    SELECT last_day, count(*) AS members
    FROM (SELECT max(end_time)::DATE AS last_day FROM known_enrolment GROUP BY patient_id)
    GROUP BY last_day
    QUALIFY 10 * members >= max(members) OVER ()
),

-- In a true enrolment table, the cover of most recent members is open or ends on one day. Health
-- records have none, and end each person's period at their last visit, which is no departure.
recent_endings AS (
    SELECT last_day, count(*) AS members
    FROM (
        SELECT
            CASE
                WHEN count(end_time) = count(*)
                    AND max(end_time)::DATE <= (SELECT max(known_at) FROM record_events)
                    THEN max(end_time)::DATE
            END AS last_day
        FROM record_enrolment
        GROUP BY patient_id
    )
    GROUP BY last_day
    QUALIFY coalesce(max(last_day) OVER () - last_day <= 365, true)
)

SELECT
    coalesce(4 * max(members) >= sum(members) OR sum(members) < 8, false) AS records_departures,
    coalesce(
        CASE WHEN records_departures THEN (SELECT max(last_day) FROM common_endings) END, as_of()::DATE
    ) AS reach
FROM recent_endings;

CREATE OR REPLACE TABLE observation AS
WITH spans AS (
    SELECT person_id, start_time::DATE AS first_day, end_time::DATE AS last_day
    FROM known_enrolment
    INNER JOIN known_patients USING (patient_id)
    UNION ALL
    SELECT person_id, first_event::DATE, as_of()::DATE FROM first_events
),

breaks AS (
    SELECT
        *,
        coalesce(first_day - max(last_day) OVER earlier > getvariable('enrolment_gap_days') + 1, true)
            AS starts_anew
    FROM spans
    WINDOW earlier AS (
        PARTITION BY person_id ORDER BY first_day, last_day
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

runs AS (
    SELECT person_id, min(first_day) AS first_day, max(last_day) AS covered_until
    FROM (
        SELECT *, sum(starts_anew::INTEGER) OVER (PARTITION BY person_id ORDER BY first_day, last_day) AS run
        FROM breaks
    )
    GROUP BY person_id, run
)

SELECT
    person_id,
    first_day,
    died_on,
    least(died_on, CASE
        WHEN first_day < max(first_day) OVER (PARTITION BY person_id) THEN covered_until
        WHEN covered_until >= reach OR NOT records_departures THEN as_of()::DATE
        -- Cover often ends with the last month that was paid for, just before a death.
        WHEN died_on - covered_until <= getvariable('enrolment_gap_days') THEN died_on
        ELSE covered_until
    END) AS last_day
FROM runs
CROSS JOIN enrolment_facts
LEFT JOIN deaths USING (person_id);
