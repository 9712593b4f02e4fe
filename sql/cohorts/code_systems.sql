-- The cohort by code system: a preview that holds no single code or patient. A system's name is
-- text from the input, so it is shown only if enough people share it.
WITH systems AS (
    SELECT
        CASE WHEN code_system IS NULL THEN 'not stated' ELSE split_part(service_id, ':', 1) END AS name,
        bit_count(bit_or(people_bits)) >= least(getvariable('min_people'), 64) AS is_shared,
        count(*) AS services,
        sum(events) AS events,
        sum(with_doctor) AS with_doctor
    FROM known_services
    INNER JOIN kept_nodes USING (service)
    GROUP BY name
)

SELECT
    CASE WHEN is_shared THEN name ELSE 'other' END AS code_system,
    sum(services)::BIGINT AS services,
    sum(events)::BIGINT AS events,
    (sum(with_doctor) / sum(events))::DOUBLE AS share_with_doctor
FROM systems
GROUP BY 1
ORDER BY events DESC, 1
LIMIT 12;
