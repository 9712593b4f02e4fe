-- The source-blind records.

-- The days in hospital, and when each stay was known to stand. A stay of over a year is a mistyped date.
CREATE TABLE hospital_days AS
SELECT
    patient_id AS inpatient_id,
    day::DATE AS day,
    min(known_at) AS stay_known_at,
    max(coalesce(withdrawn_at, 'infinity')) AS stay_withdrawn_at
FROM record_encounters, unnest(generate_series(
    start_time::DATE,
    CASE WHEN end_time < start_time + INTERVAL 1 YEAR THEN end_time ELSE start_time END::DATE,
    INTERVAL 1 DAY
)) AS days (day)
WHERE setting = 'inpatient'
GROUP BY ALL;

-- As a constant, this lets the usual data, which has none, skip the test on every event.
SET VARIABLE has_placeholders = EXISTS (FROM placeholder_doctors);

CREATE VIEW record_events AS
WITH timed AS (
    SELECT
        *,
        -- Without dates, `known_at` names a snapshot, and midnight is a time like any other.
        CASE
            WHEN getvariable('has_dates') THEN greatest(latest_moment(time), latest_moment(known_at))
            ELSE time
        END AS available_at,
        NOT getvariable('has_placeholders')
        OR doctor_id NOT IN (SELECT doctor_id FROM placeholder_doctors) AS is_real
    FROM counted_events
)

SELECT
    patient_id,
    time,
    service,
    source_service_id,
    CASE WHEN isfinite(value) THEN value END AS value,
    coalesce(inpatient, stay_known_at <= available_at AND available_at < stay_withdrawn_at, false)
        AS inpatient,
    CASE WHEN NOT getvariable('has_placeholders') OR is_real THEN doctor_id END AS doctor_id,
    CASE WHEN is_real AND doctor_id IS NOT NULL THEN known_specialty(specialty) END AS specialty,
    CASE WHEN getvariable('has_dates') THEN greatest(known_at, time) ELSE known_at END AS known_at,
    available_at,
    withdrawn_at
FROM timed
LEFT JOIN hospital_days ON patient_id = inpatient_id AND time::DATE = day;

CREATE VIEW record_care_team AS FROM source_care_team;

-- Where a patient's only span has a blank or a placeholder for its start, their first event is one.
CREATE TABLE record_enrolment AS
WITH spans AS MATERIALIZED (FROM source_enrolment),

unstarted AS (
    SELECT patient_id, CASE WHEN count(end_time) = count(*) THEN max(end_time) END AS end_time
    FROM spans
    GROUP BY patient_id
    HAVING count(start_time) = 0
)

FROM spans WHERE start_time IS NOT NULL
UNION ALL
SELECT patient_id, date_trunc('day', min(time))::TIMESTAMP, end_time
FROM source_events
INNER JOIN unstarted USING (patient_id)
WHERE exclusion IS NULL
GROUP BY patient_id, end_time
HAVING coalesce(min(time) <= latest_moment(end_time), true);

-- The provider file. What claims say of a doctor is on their events.
CREATE VIEW record_doctors AS
SELECT doctor_id, specialty, count(*) AS mentions
FROM source_doctors
WHERE known_specialty(specialty) IS NOT NULL
GROUP BY doctor_id, specialty;
