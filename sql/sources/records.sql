-- The source-blind records.
CREATE VIEW record_events AS
SELECT
    patient_id,
    time,
    service,
    source_service_id,
    value,
    inpatient,
    doctor_id,
    CASE WHEN doctor_id IS NOT NULL THEN known_specialty(specialty) END AS specialty,
    encounter_id,
    coalesce(known_at, time) AS known_at,
    -- Without dates, `known_at` names a snapshot and no moment, and midnight is a time like any other.
    CASE WHEN getvariable('has_dates') THEN latest_moment(greatest(time, known_at)) ELSE time END
        AS available_at
FROM coded_events;

CREATE VIEW record_care_team AS FROM source_care_team;
CREATE VIEW record_encounters AS FROM source_encounters;
CREATE VIEW record_enrolment AS FROM source_enrolment;

-- Someone who appears only in events or admissions is a patient too.
CREATE TABLE record_patients AS
FROM source_patients
UNION ALL BY NAME
SELECT patient_id, patient_id AS person_id
FROM (
    SELECT DISTINCT patient_id FROM source_events WHERE exclusion IS NULL
    UNION
    SELECT patient_id FROM source_encounters
)
ANTI JOIN source_patients USING (patient_id);

-- A provider file has no date, and outranks what claims say.
CREATE VIEW record_doctors AS
SELECT doctor_id, specialty, count(*) AS mentions, NULL::TIMESTAMP AS known_at
FROM source_doctors
WHERE known_specialty(specialty) IS NOT NULL
GROUP BY doctor_id, specialty
UNION ALL
SELECT *
FROM (
    SELECT
        doctor_id,
        specialty,
        count(*) AS mentions,
        date_trunc('day', coalesce(known_at, time))::TIMESTAMP AS known_day
    FROM source_events
    WHERE exclusion IS NULL AND doctor_id IS NOT NULL AND specialty IS NOT NULL
    GROUP BY doctor_id, specialty, known_day
)
WHERE known_specialty(specialty) IS NOT NULL;
