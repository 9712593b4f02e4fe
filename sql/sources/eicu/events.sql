-- eICU events: admission diagnoses, diagnoses, treatments and medication orders.
-- A drug is its HICL ingredient code, which most rows without a name still have, or else its name.
-- It is timed when it was ordered: the start time is often back-dated. An order time of
-- exactly 0 was not recorded, and the drug is then timed at its start, or else at the unit discharge.
CREATE TABLE eicu_drug_names AS
SELECT
    drughiclseqno,
    known_at,
    first(drug_name ORDER BY orders DESC, drug_name) AS drug_name
FROM (
    SELECT drughiclseqno, known_at, lower(drugname) AS drug_name, count(*) AS orders
    FROM eicu_medication
    INNER JOIN eicu_stays USING (patientunitstayid)
    WHERE drugname IS NOT NULL AND drughiclseqno IS NOT NULL
    GROUP BY ALL
)
GROUP BY drughiclseqno, known_at;

CREATE OR REPLACE VIEW source_events AS
WITH charted AS (
    SELECT
        patientunitstayid,
        admitdxenteredoffset AS offset_minutes,
        'eicu_admission' AS code_system,
        admitdxpath AS code,
        NULL::VARCHAR AS hicl,
        NULL::VARCHAR AS own_name,
        false AS cancelled
    FROM eicu_admissiondx
    UNION ALL
    SELECT patientunitstayid, diagnosisoffset, 'eicu_diagnosis', diagnosisstring, NULL, NULL, false
    FROM eicu_diagnosis
    UNION ALL
    SELECT patientunitstayid, treatmentoffset, 'eicu_treatment', treatmentstring, NULL, NULL, false
    FROM eicu_treatment
    UNION ALL
    SELECT
        patientunitstayid,
        CASE
            WHEN drugorderoffset != 0 OR drugstartoffset IS NULL THEN drugorderoffset
            WHEN drugstartoffset != 0 THEN greatest(drugstartoffset, 0)
        END,
        CASE WHEN drughiclseqno IS NULL THEN 'eicu_drug' ELSE 'HICL' END,
        coalesce(drughiclseqno, lower(drugname)),
        drughiclseqno,
        lower(drugname),
        coalesce(drugordercancelled = 1, false)
    FROM eicu_medication
)

SELECT
    charted.patientunitstayid AS patient_id,
    stays.admitted_at + to_minutes(coalesce(charted.offset_minutes, unitdischargeoffset, 0)) AS time,
    stays.admitted_at AS service_date,
    charted.code_system,
    charted.code,
    -- Only the rows that carry the name, or one person's text would seem to be everyone's.
    CASE WHEN charted.own_name = drugs.drug_name THEN charted.own_name END AS description,
    true AS inpatient,
    stays.known_at,
    CASE
        WHEN stays.patientunitstayid IS NULL THEN 'its stay is not in the patient table'
        WHEN charted.cancelled THEN 'cancelled medication order'
        WHEN charted.code IS NULL THEN 'medication without a name or code'
    END AS exclusion
FROM charted
LEFT JOIN eicu_stays AS stays ON charted.patientunitstayid = stays.patientunitstayid
LEFT JOIN eicu_drug_names AS drugs
    ON charted.hicl = drugs.drughiclseqno AND stays.known_at = drugs.known_at
UNION ALL BY NAME FROM no_events;
