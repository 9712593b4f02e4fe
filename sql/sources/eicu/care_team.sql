-- eICU has no doctor ids, so a specialty stands for the doctor. 'unknown' is not a specialty.
CREATE OR REPLACE VIEW source_care_team AS
SELECT
    patientunitstayid AS patient_id,
    specialty AS doctor_id,
    CASE WHEN lower(managingphysician) = 'managing' THEN 'managing' ELSE 'consulting' END AS role,
    admitted_at + to_minutes(careprovidersaveoffset) AS time,
    known_at
FROM eicu_careplancareprovider
INNER JOIN eicu_stays USING (patientunitstayid)
WHERE known_specialty(specialty) IS NOT NULL;

CREATE OR REPLACE VIEW source_doctors AS
SELECT DISTINCT doctor_id, doctor_id AS specialty
FROM source_care_team;
