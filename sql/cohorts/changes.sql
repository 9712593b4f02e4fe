-- For each month, how many events became known and a hash of all that did. A snapshot is stale when
-- a hash up to its month has changed. Undated rows count from when they first matter.
WITH first_seen AS (
    SELECT patient_id, min(known_at) AS seen_at FROM record_events GROUP BY patient_id
),

facts AS (
    SELECT known_at, 1 AS events, hash(patient_id, time, service_hash, doctor_id, known_at) AS fact
    FROM record_events
    INNER JOIN (
        SELECT service, hash(service_id, description) AS service_hash FROM record_services
    ) USING (service)
    UNION ALL
    SELECT seen_at, 0, hash(patient_id, person_id, birth_date, sex, site)
    FROM record_patients INNER JOIN first_seen USING (patient_id)
    UNION ALL
    SELECT death_date, 0, hash(patient_id, death_date) FROM record_patients
    UNION ALL
    SELECT coalesce(doctors.known_at, seen_at), 0, hash(doctors)
    FROM record_doctors AS doctors
    LEFT JOIN (
        SELECT doctor_id, min(known_at) AS seen_at FROM record_events GROUP BY doctor_id
    ) USING (doctor_id)
    UNION ALL
    SELECT known_at, 0, hash(team) FROM record_care_team AS team
    UNION ALL
    SELECT known_at, 0, hash(stays) FROM record_encounters AS stays
    UNION ALL
    SELECT start_time, 0, hash(patient_id, start_time) FROM record_enrolment
    UNION ALL
    SELECT end_time, 0, hash(patient_id, end_time, 'end') FROM record_enrolment
)

SELECT strftime(month, '%Y-%m'), events, facts
FROM (
    SELECT
        date_trunc('month', known_at) AS month,
        sum(events)::BIGINT AS events,
        sum(fact)::VARCHAR AS facts
    FROM facts
    WHERE known_at IS NOT NULL
    GROUP BY month
)
ORDER BY month;
