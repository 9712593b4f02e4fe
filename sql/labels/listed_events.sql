-- The events that code lists name, by their service or by the code that the source recorded.
CREATE OR REPLACE TABLE listed_events AS
WITH services AS (
    SELECT unnest(
        getvariable('listed_services')::STRUCT(list VARCHAR, service INTEGER)[], recursive := true
    )
),

source_codes AS (
    SELECT unnest(
        getvariable('listed_source_codes')::STRUCT(list VARCHAR, source_service_id VARCHAR)[],
        recursive := true
    )
),

people AS (SELECT patient_id, person_id FROM record_patients)

SELECT person_id, list, time, available_at, inpatient
FROM known_events
INNER JOIN services USING (service)
INNER JOIN people USING (patient_id)
UNION ALL
SELECT person_id, list, time, available_at, inpatient
FROM known_events
INNER JOIN source_codes USING (source_service_id)
INNER JOIN people USING (patient_id);
