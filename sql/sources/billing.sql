-- A doctor-by-code table. A doctor's specialty is blank only if it is blank on all their rows.
CREATE TABLE billing_doctors AS
WITH votes AS (
    SELECT
        doctor_id,
        min(min(known_specialty(specialty))) OVER (PARTITION BY lower(specialty)) AS spelling,
        count(*) AS mentions
    FROM billing
    GROUP BY doctor_id, lower(specialty)
)

SELECT
    (row_number() OVER (ORDER BY doctor_id) - 1)::INTEGER AS doctor,
    doctor_id,
    first(spelling ORDER BY mentions DESC, spelling) FILTER (spelling IS NOT NULL) AS specialty
FROM votes
GROUP BY doctor_id
ORDER BY doctor;

CREATE TABLE billing_spellings AS
SELECT *, service_key(code_system, code) AS service_id
FROM (SELECT code_system, code, min(description) AS description FROM billing GROUP BY ALL);

CREATE TABLE billing_services AS
SELECT
    (row_number() OVER (ORDER BY service_id) - 1)::INTEGER AS service,
    service_id,
    min(code_system) AS code_system,
    min(code) AS code,
    min(description) AS description
FROM billing_spellings
GROUP BY service_id
ORDER BY service;

CREATE TABLE billing_counts AS
SELECT doctor, service, sum(count) AS count
FROM billing
INNER JOIN billing_doctors USING (doctor_id)
INNER JOIN billing_spellings AS spelled
    ON billing.code = spelled.code AND billing.code_system IS NOT DISTINCT FROM spelled.code_system
INNER JOIN billing_services USING (service_id)
WHERE count > 0 AND isfinite(count)
GROUP BY doctor, service
ORDER BY doctor, service;
