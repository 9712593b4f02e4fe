-- One row for each way a source spells a code. `terminology` then says which service each one is.
CREATE VIEW spelled_events AS
SELECT
    *,
    (coalesce(service_date, time) >= getvariable('era_starts')[1])::TINYINT
    + (coalesce(service_date, time) >= getvariable('era_starts')[2])::TINYINT AS era
FROM source_events;

CREATE TABLE source_spellings AS
SELECT
    code_system,
    code,
    code_version,
    era,
    source_code_system,
    source_code,
    exclusion,
    count(*) AS events,
    count(description) > 0 AS has_text,
    min(coalesce(known_at, time)) AS first_known_at,
    max(coalesce(known_at, time)) AS last_known_at
FROM spelled_events
GROUP BY ALL;
