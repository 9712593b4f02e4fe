-- When each patient's care would have been recorded: enrolment spans, joined across short breaks
-- and cut at death. A source without enrolment observes from the first event to the as-of date.
CREATE TABLE event_spans AS
SELECT patient_id, min(time) AS first_event, max(time) AS last_event
FROM known_events
GROUP BY patient_id;

CREATE MACRO has_enrolment() AS EXISTS (FROM record_enrolment);

CREATE TABLE observation AS
WITH spans AS (
    SELECT patient_id, start_time, end_time FROM known_enrolment
    UNION ALL
    SELECT patient_id, date_trunc('day', first_event), as_of()
    FROM event_spans
    WHERE NOT has_enrolment()
),

breaks AS (
    SELECT
        *,
        coalesce(
            start_time > max(end_time) OVER earlier + to_days(getvariable('enrolment_gap_days') + 1),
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
    least(max(end_time), min(death_date))::DATE AS last_day
FROM runs
INNER JOIN known_patients USING (patient_id)
GROUP BY patient_id, run;
