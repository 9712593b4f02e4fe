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

-- The terminology decides which spellings are one service.
CREATE TABLE billing_spellings AS
SELECT
    (row_number() OVER (ORDER BY code_system, code) - 1)::INTEGER AS spelling,
    code_system,
    code,
    min(description) AS description
FROM billing
GROUP BY code_system, code
ORDER BY spelling;

CREATE TABLE billing_counts AS
SELECT doctor, spelling, sum(count) AS count
FROM billing
INNER JOIN billing_doctors USING (doctor_id)
INNER JOIN billing_spellings AS spelled
    ON billing.code = spelled.code AND billing.code_system IS NOT DISTINCT FROM spelled.code_system
WHERE count > 0 AND isfinite(count)
GROUP BY doctor, spelling
ORDER BY doctor, spelling;
