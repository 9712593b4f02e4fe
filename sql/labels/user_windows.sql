-- Windows to embed with a saved model, in the order of the user's file. -1: no such patient.
SELECT
    coalesce(sample_id, (row_number() OVER (ORDER BY input_row))::VARCHAR) AS sample_id,
    user_windows.* EXCLUDE (sample_id, input_row),
    coalesce(patient, -1) AS patient,
    date_sub('year', birth_date, prediction_time) AS age_years,
    sex
FROM user_windows
LEFT JOIN cohort_patients USING (patient_id)
ORDER BY input_row;
