-- Windows to embed with a saved model, in the order of the user's file. -1: no such patient.
WITH numbered AS (SELECT *, row_number() OVER () AS position FROM user_windows)

SELECT
    coalesce(sample_id, position::VARCHAR) AS sample_id,
    patient_id,
    window_start,
    prediction_time,
    read_label(label) AS label,
    coalesce(patient, -1) AS patient
FROM numbered
LEFT JOIN cohort_patients USING (patient_id)
ORDER BY position;
