-- When each patient's care would have been recorded: enrolment spans, joined across short breaks
-- and cut at death. A source without enrolment observes from the first event to the as-of date.
CREATE OR REPLACE MACRO has_enrolment() AS getvariable('has_enrolment')::BOOLEAN;

CREATE TABLE IF NOT EXISTS event_spans AS
SELECT patient_id, first_event, last_event
FROM (
    SELECT patient, min(time) AS first_event, max(time) AS last_event
    FROM cohort_events
    WHERE NOT has_enrolment() AND available_at <= as_of()
    GROUP BY patient
)
INNER JOIN cohort_patients USING (patient);

-- Where a patient is one stay, a death in any of a person's stays is the person's.
CREATE TABLE IF NOT EXISTS deaths AS
SELECT patient_id, min(least(death_date, fatal_stay_end)) OVER (PARTITION BY person_id) AS died_at
FROM known_patients
LEFT JOIN (
    SELECT patient_id, max(end_time) AS fatal_stay_end
    FROM known_encounters
    WHERE died_in_hospital
    GROUP BY patient_id
) USING (patient_id)
QUALIFY died_at IS NOT NULL;

CREATE TABLE IF NOT EXISTS observation AS
WITH spans AS (
    SELECT patient_id, start_time, end_time FROM known_enrolment
    UNION ALL
    SELECT patient_id, date_trunc('day', first_event), as_of() FROM event_spans
),

breaks AS (
    SELECT
        *,
        coalesce(
            start_time::DATE - (max(end_time) OVER earlier)::DATE > getvariable('enrolment_gap_days') + 1,
            true
        ) AS starts_anew
    FROM spans
    WINDOW earlier AS (
        PARTITION BY patient_id ORDER BY start_time, end_time
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

runs AS (
    SELECT
        *,
        sum(starts_anew::INTEGER) OVER (PARTITION BY patient_id ORDER BY start_time, end_time) AS run
    FROM breaks
)

SELECT
    patient_id,
    min(start_time)::DATE AS first_day,
    least(max(end_time), min(died_at))::DATE AS last_day,
    min(died_at)::DATE AS died_on
FROM runs
LEFT JOIN deaths USING (patient_id)
GROUP BY patient_id, run;

-- An enrolment table often stops a little before the last claim. The last day on which a good share
-- of its members' cover ends is then the end of the table, and not of their cover.
CREATE TABLE IF NOT EXISTS enrolment_reach AS
WITH endings AS (
    SELECT last_day, count(*) AS members
    FROM (SELECT max(end_time)::DATE AS last_day FROM known_enrolment GROUP BY patient_id)
    GROUP BY last_day
    QUALIFY 10 * members >= max(members) OVER ()
)

SELECT coalesce(max(last_day), as_of()::DATE) AS reach FROM endings;

-- In a true enrolment table, the cover of most recent members is open or ends on one day. Health
-- records have none, and end each person's period at their last visit, which is no departure.
CREATE TABLE IF NOT EXISTS enrolment_kind AS
WITH endings AS (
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

SELECT coalesce(4 * max(members) < sum(members) AND sum(members) >= 8, false) AS ends_at_last_visit
FROM endings;

-- Where nothing records departures, someone has left after this long without an event.
CREATE OR REPLACE MACRO days_to_departure() AS 730;

-- Who is alive and enrolled at the end of a day.
CREATE OR REPLACE MACRO members_on(day) AS TABLE
SELECT DISTINCT patient_id
FROM observation, enrolment_reach, enrolment_kind
WHERE first_day <= day
    AND last_day >= CASE WHEN ends_at_last_visit THEN day - days_to_departure() ELSE least(day, reach) END
    AND coalesce(died_on > day, true);
