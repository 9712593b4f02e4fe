-- The source-blind records. A service's spelling and description are the first that were known,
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
    END AS described_at
FROM spelled
LEFT JOIN dictionary USING (service_id)
LEFT JOIN dictionary AS systemless ON systemless.service_id = service_key(NULL, spelled.code);

CREATE TABLE service_of_spelling AS
SELECT DISTINCT spellings.code_system, spellings.code, record_services.service
FROM spellings
INNER JOIN record_services USING (service_id);

CREATE VIEW record_events AS
SELECT
    events.patient_id,
    events.time,
    spelling.service,
    events.doctor_id,
    events.encounter_id,
    coalesce(events.known_at, events.time) AS known_at
FROM source_events AS events
INNER JOIN service_of_spelling AS spelling
    ON events.code = spelling.code AND events.code_system IS NOT DISTINCT FROM spelling.code_system
WHERE events.exclusion IS NULL;

CREATE VIEW record_care_team AS FROM source_care_team;
CREATE VIEW record_encounters AS FROM source_encounters;
CREATE VIEW record_enrolment AS FROM source_enrolment;

-- Someone who appears only in events or admissions is a patient too.
CREATE TABLE record_patients AS
FROM source_patients
UNION ALL BY NAME
SELECT patient_id, patient_id AS person_id
FROM (
    SELECT DISTINCT patient_id FROM source_events WHERE exclusion IS NULL
    UNION
    SELECT patient_id FROM source_encounters
)
ANTI JOIN source_patients USING (patient_id);

-- A provider file has no date, and outranks what claims say.
CREATE VIEW record_doctors AS
SELECT doctor_id, specialty, count(*) AS mentions, NULL::TIMESTAMP AS known_at
FROM source_doctors
WHERE known_specialty(specialty) IS NOT NULL
GROUP BY doctor_id, specialty
UNION ALL
SELECT *
FROM (
    SELECT
        doctor_id,
        specialty,
        count(*) AS mentions,
        date_trunc('day', coalesce(known_at, time))::TIMESTAMP AS known_day
    FROM source_events
    WHERE exclusion IS NULL AND doctor_id IS NOT NULL AND specialty IS NOT NULL
    GROUP BY doctor_id, specialty, known_day
)
WHERE known_specialty(specialty) IS NOT NULL;
