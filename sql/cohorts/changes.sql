-- For each month, how many events became known and a hash of all that did. A snapshot is stale when
-- a hash up to its month has changed. Undated rows count from when they first matter.
WITH events AS MATERIALIZED (
    SELECT
        date_trunc('month', known_at) AS month,
        count(*) AS events,
        sum(hash(hash(
            patient_id, time, service_hash, source_service_id, value, inpatient, doctor_id,
            specialty, known_at, available_at
        ))) AS facts
    FROM record_events
    INNER JOIN (SELECT service, hash(service_id) AS service_hash FROM record_services) USING (service)
    GROUP BY month
),

first_month AS (SELECT min(month) AS month FROM events),

services AS MATERIALIZED (
    FROM record_services
    INNER JOIN (SELECT service, min(known_at) AS seen_at FROM record_events GROUP BY service)
        USING (service)
),

patients_seen AS (
    SELECT patient_id, min(known_at) AS seen_at
    FROM (
        SELECT patient_id, known_at FROM record_events
        UNION ALL SELECT patient_id, known_at FROM record_encounters
        UNION ALL SELECT patient_id, start_time FROM record_enrolment
    )
    GROUP BY patient_id
),

doctors_seen AS (
    SELECT doctor_id, min(known_at) AS seen_at
    FROM (
        SELECT doctor_id, known_at FROM record_events
        UNION ALL SELECT doctor_id, known_at FROM record_care_team
    )
    GROUP BY doctor_id
),

facts (known_at, fact) AS (
    SELECT seen_at, hash(service_id, code_system, code, parents) FROM services
    UNION ALL
    SELECT greatest(seen_at, entry.since), hash(service_id, entry.text)
    FROM (SELECT service_id, seen_at, unnest(descriptions) AS entry FROM services)
    UNION ALL
    SELECT
        coalesce(known_at, seen_at, (FROM first_month)),
        hash(patient_id, person_id, birth_date, sex, site, known_at)
    FROM record_patients LEFT JOIN patients_seen USING (patient_id)
    UNION ALL
    SELECT death_date, hash(patient_id, death_date) FROM record_patients
    UNION ALL
    SELECT seen_at, hash(doctors) FROM record_doctors AS doctors INNER JOIN doctors_seen USING (doctor_id)
    UNION ALL
    SELECT known_at, hash(team) FROM record_care_team AS team
    UNION ALL
    SELECT unnest([known_at, withdrawn_at]), hash(*COLUMNS(* EXCLUDE (withdrawn_at)))
    FROM record_encounters
    UNION ALL
    SELECT withdrawn_at, hash(patient_id, time, service_id, doctor_id, known_at, withdrawn_at)
    FROM record_events INNER JOIN record_services USING (service)
    WHERE withdrawn_at IS NOT NULL
    UNION ALL
    SELECT start_time, hash(patient_id, start_time) FROM record_enrolment
    UNION ALL
    SELECT end_time, hash(patient_id, start_time, end_time) FROM record_enrolment
    UNION ALL
    -- With any enrolment at all, everyone is observed by it.
    SELECT month, hash('enrolment') FROM first_month WHERE EXISTS (FROM record_enrolment)
)

SELECT strftime(month, '%Y-%m'), sum(events)::BIGINT, sum(facts)::VARCHAR
FROM (
    FROM events
    UNION ALL
    SELECT date_trunc('month', known_at), 0, hash(fact) FROM facts WHERE known_at IS NOT NULL
)
GROUP BY month
ORDER BY month;
