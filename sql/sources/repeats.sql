-- The diagnoses that a claim has more than once. Hashes find them, so that only they are sorted.
CREATE TABLE diagnosis_services AS
SELECT service, true AS names_diagnosis FROM record_services WHERE is_diagnosis(service_id);

CREATE VIEW claimed_events AS
SELECT
    * EXCLUDE (names_diagnosis),
    CASE WHEN coalesce(is_diagnosis, names_diagnosis) THEN claim END
        AS diagnosis_of,
    CASE
        WHEN diagnosis_of IS NOT NULL THEN hash(patient_id, diagnosis_of, service, source_service_id)
    END AS diagnosis_key
FROM coded_events
LEFT JOIN diagnosis_services USING (service);

INSERT INTO repeated_keys
SELECT diagnosis_key, greatest(count(*) - count(withdrawn_at) - 1, 0) AS repeats
FROM claimed_events
WHERE diagnosis_key IS NOT NULL
GROUP BY diagnosis_key
HAVING count(*) > 1;
