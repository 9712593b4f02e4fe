-- The hospital stays, under each key through which other rows and tables can belong to them: their
-- ids, and the day of admission. A bill whose lines have only their own dates ends with the last.
CREATE TABLE claims_stays AS
WITH bills AS (
    SELECT DISTINCT
        patient_id,
        encounter_id,
        claim_id,
        stay_start,
        coalesce(bill_end, CASE WHEN is_stay AND admission_date IS NULL THEN date END) AS stay_end,
        withdrawn_at
    FROM claims_with_stays
    WHERE stay_start IS NOT NULL
)

SELECT patient_id, stay_key, min(stay_start) AS admitted, max(stay_end) AS discharged
FROM bills, unnest([encounter_id, claim_id, 'admitted ' || stay_start::DATE]) AS keys (stay_key)
WHERE stay_key != '-1'
GROUP BY patient_id, stay_key, withdrawn_at
HAVING claim_key(stay_key) IS NOT NULL OR admitted = max(stay_start)
-- The bills that stand, or else those that stood last.
QUALIFY row_number() OVER (PARTITION BY patient_id, stay_key ORDER BY withdrawn_at DESC NULLS FIRST) = 1;

-- Emergency care of the three days before an admission is billed with it.
CREATE MACRO in_their_stays(claims) AS TABLE
SELECT
    * EXCLUDE (stay_key, admitted, discharged),
    coalesce(
        care_date::DATE BETWEEN admitted::DATE - 3 AND coalesce(discharged, care_date)::DATE, false
    ) AS in_stay,
    -- A bill that was replaced keeps its own end.
    CASE WHEN in_stay AND (withdrawn_at IS NULL OR bill_end IS NULL) THEN discharged END AS stay_end
FROM (
    SELECT
        *,
        coalesce(CASE WHEN bill_end IS NULL THEN 'admitted ' || admission_date::DATE END, encounter_id)
            AS stay_key
    FROM query_table(claims)
)
LEFT JOIN claims_stays USING (patient_id, stay_key);
