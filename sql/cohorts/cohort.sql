-- The patients and events that vectors are built from, numbered from 0 in the order of their ids.
-- By default everyone with an event is in: a floor on a whole stay's events would select on what
-- happens after a prediction time. The paper's rules apply in this order: repeats, patients with
-- few events, rare codes.
CREATE VIEW events_without_repeats AS
FROM known_events WHERE NOT getvariable('drop_repeats')
UNION ALL
SELECT * EXCLUDE (previous)
FROM (
    SELECT *, lag(service) OVER (PARTITION BY patient_id ORDER BY time, service, doctor_id) AS previous
    FROM known_events
    WHERE getvariable('drop_repeats')
)
WHERE service IS DISTINCT FROM previous;

CREATE TABLE patient_sizes AS
SELECT patient_id, count(*) AS events FROM events_without_repeats GROUP BY patient_id;

-- Needed only where there is a floor.
CREATE TABLE common_services AS
SELECT service
FROM events_without_repeats
SEMI JOIN (FROM patient_sizes WHERE events >= getvariable('min_events')) USING (patient_id)
WHERE getvariable('min_code_count') > 1
GROUP BY service
HAVING count(*) >= getvariable('min_code_count');

CREATE TABLE judged_patients AS
SELECT
    patients.*,
    CASE
        WHEN sizes.events IS NULL THEN '1 no events'
        WHEN sizes.events < getvariable('min_events')
            THEN '2 fewer than ' || getvariable('min_events') || ' events'
        WHEN getvariable('min_code_count') > 1 AND patient_id NOT IN (
            SELECT patient_id FROM known_events SEMI JOIN common_services USING (service)
            WHERE getvariable('min_code_count') > 1
        ) THEN '3 rare codes only'
        WHEN getvariable('require_specialty')
            AND patient_id NOT IN (SELECT patient_id FROM known_care_team)
            THEN '4 no recorded specialty'
    END AS exclusion
FROM known_patients AS patients
LEFT JOIN patient_sizes AS sizes USING (patient_id);

CREATE TABLE cohort_patients AS
SELECT
    (row_number() OVER (ORDER BY patient_id) - 1)::INTEGER AS patient,
    patient_id,
    person_id
FROM judged_patients
WHERE exclusion IS NULL
ORDER BY patient;

CREATE VIEW kept_events AS
SELECT patient, service, doctor_id, time
FROM events_without_repeats
INNER JOIN cohort_patients USING (patient_id)
WHERE getvariable('min_code_count') = 1 OR service IN (FROM common_services);

CREATE TABLE kept_nodes AS
SELECT service, doctor_id FROM kept_events GROUP BY GROUPING SETS (service, doctor_id);

CREATE TABLE service_numbers AS
SELECT service, (row_number() OVER (ORDER BY service) - 1)::INTEGER AS number
FROM kept_nodes
WHERE service IS NOT NULL;

CREATE VIEW cohort_services AS
SELECT number AS service, service_id, code_system, code, description
FROM known_services
INNER JOIN service_numbers USING (service)
ORDER BY number;

CREATE TABLE cohort_doctors AS
SELECT (row_number() OVER (ORDER BY doctor_id) - 1)::INTEGER AS doctor, doctor_id, specialty
FROM (
    SELECT doctor_id FROM kept_nodes WHERE doctor_id IS NOT NULL
    UNION
    SELECT doctor_id FROM known_care_team SEMI JOIN cohort_patients USING (patient_id)
)
LEFT JOIN known_specialties USING (doctor_id)
ORDER BY doctor;

-- -1 stands for no doctor.
CREATE VIEW cohort_events AS
SELECT patient, number AS service, coalesce(doctor, -1) AS doctor, time
FROM kept_events
INNER JOIN service_numbers USING (service)
LEFT JOIN cohort_doctors USING (doctor_id)
ORDER BY patient, time, service, doctor;

-- `leads` marks the entries that decide a stay's specialty where it has any.
CREATE VIEW cohort_care_team AS
SELECT
    patient,
    doctor,
    time,
    role = 'consulting' AS consulting,
    role = 'managing' OR getvariable('attending') = 'any' AS leads
FROM known_care_team
INNER JOIN cohort_patients USING (patient_id)
INNER JOIN cohort_doctors USING (doctor_id)
ORDER BY ALL;

CREATE VIEW cohort_attrition AS
WITH steps AS (
    SELECT '0 in the records' AS step, 0 AS dropped
    UNION ALL
    SELECT exclusion, count(*) FROM judged_patients WHERE exclusion IS NOT NULL GROUP BY exclusion
)

SELECT
    'cohort' AS task,
    step[3:] AS reason,
    dropped,
    ((SELECT count(*) FROM judged_patients) - sum(dropped) OVER (ORDER BY step))::BIGINT AS remaining
FROM steps
ORDER BY step;
