-- The cohort by code system: a preview that holds no single code or patient.
SELECT
    CASE WHEN code_system IS NULL THEN 'not stated' ELSE split_part(service_id, ':', 1) END
        AS code_system,
    count(*) AS services,
    sum(events)::BIGINT AS events,
    (sum(with_doctor) / sum(events))::DOUBLE AS share_with_doctor
FROM known_services
INNER JOIN kept_nodes USING (service)
GROUP BY 1
ORDER BY events DESC, 1
LIMIT 12;
