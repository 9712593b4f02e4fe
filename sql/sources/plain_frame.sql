-- The rules that a frame of plain events needs, over the registered table `plain_rows`. They are
-- the macros that every source's records go through. `is_doctor` is null unless a model says.
CREATE VIEW plain_named AS
SELECT
    *,
    NULL AS source_service_id,
    NULL AS inpatient,
    CASE WHEN is_diagnosis(service_id) THEN claim_key(encounter_id) END AS diagnosis_of
FROM plain_rows;

CREATE VIEW plain_counted AS FROM count_diagnoses_once(plain_named);

CREATE MACRO plain_events(named) AS TABLE
SELECT
    patient_id AS patient,
    time,
    service,
    CASE WHEN coalesce(is_doctor, known_doctor(doctor_id) IS NOT NULL) THEN doctor_id END AS doctor,
    latest_moment(later_of(time, known_at)) AS available_at,
    CASE WHEN isfinite(value) THEN try_cast(value AS FLOAT) END AS value,
    known_specialty(specialty) AS specialty
FROM query_table(named);
