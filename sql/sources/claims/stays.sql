-- The hospital stays that have an id, through which other rows and tables belong to them.
-- A bill whose lines have only their own dates ends with its last line.
CREATE TABLE claims_stays AS
SELECT
    patient_id,
    unnest(list_distinct([encounter_id, claim_id])) AS encounter_id,
    stay_start,
    coalesce(bill_end, CASE WHEN is_stay AND admission_date IS NULL THEN date END) AS stay_end
FROM claims_encounters
WHERE stay_start IS NOT NULL AND encounter_id IS NOT NULL AND encounter_id != '-1'
GROUP BY patient_id, encounter_id, claim_id, stay_start, stay_end;

-- Emergency care of the three days before an admission is billed with it.
CREATE MACRO in_their_stays(claims) AS TABLE
WITH stays AS (
    SELECT patient_id, encounter_id, min(stay_start) AS admitted, max(stay_end) AS discharged
    FROM claims_stays
    GROUP BY patient_id, encounter_id
)

SELECT
    * EXCLUDE (admitted, discharged),
    coalesce(
        care_date::DATE BETWEEN admitted::DATE - 3 AND coalesce(discharged, care_date)::DATE, false
    ) AS in_stay,
    CASE WHEN in_stay THEN discharged END AS stay_end
FROM query_table(claims)
LEFT JOIN stays USING (patient_id, encounter_id);
