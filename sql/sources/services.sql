-- The services, and the events that name one. A service's spelling and description are the first that were known,
-- so that later rows never change an earlier snapshot.
CREATE TABLE record_services AS
WITH spelled AS (
    SELECT
        service_id,
        first(code_system ORDER BY first_known_at, code, code_system) AS code_system,
        first(code ORDER BY first_known_at, code, code_system) AS code,
        first(description ORDER BY first_known_at, description)
            FILTER (description IS NOT NULL) AS description,
        min(first_known_at) FILTER (description IS NOT NULL) AS described_at
    FROM spellings
    WHERE exclusion IS NULL
    GROUP BY service_id
),

dictionary AS (
    SELECT
        service_key(code_system, code) AS service_id,
        min(description) AS description
    FROM source_codes
    WHERE description IS NOT NULL
    GROUP BY ALL
)

SELECT
    (row_number() OVER (ORDER BY spelled.service_id) - 1)::INTEGER AS service,
    spelled.service_id,
    spelled.code_system,
    spelled.code,
    coalesce(dictionary.description, systemless.description, spelled.description) AS description,
    CASE
        WHEN coalesce(dictionary.description, systemless.description) IS NULL THEN described_at
    END AS described_at,
    NULL::VARCHAR[] AS parents
FROM spelled
LEFT JOIN dictionary USING (service_id)
LEFT JOIN dictionary AS systemless ON systemless.service_id = service_key(NULL, spelled.code);

CREATE TABLE service_of_spelling AS
SELECT DISTINCT spellings.code_system, spellings.code, record_services.service
FROM spellings
INNER JOIN record_services USING (service_id);

CREATE VIEW coded_events AS
SELECT events.*, spelling.service, NULL::VARCHAR AS source_service_id
FROM source_events AS events
INNER JOIN service_of_spelling AS spelling
    ON events.code = spelling.code AND events.code_system IS NOT DISTINCT FROM spelling.code_system
WHERE events.exclusion IS NULL;
