-- One row for each way a source spells a code, with the service that it means.
CREATE TABLE spellings AS
SELECT
    *,
    service_key(code_system, code) AS service_id
FROM (
    SELECT
        code_system,
        code,
        description,
        exclusion,
        count(*) AS events,
        min(coalesce(known_at, time)) AS first_known_at,
        max(coalesce(known_at, time)) AS last_known_at
    FROM source_events
    GROUP BY ALL
);
