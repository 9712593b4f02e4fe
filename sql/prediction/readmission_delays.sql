-- The days after a discharge by which a fifth, two fifths and so on of the readmissions were known.
WITH delays AS (
    SELECT min(known_at)::DATE - prediction_time::DATE AS days
    FROM readmitted
    INNER JOIN known_encounters USING (patient_id)
    WHERE setting = 'inpatient' AND start_time::DATE > prediction_time::DATE
    GROUP BY patient_id, prediction_time
)

SELECT quantile_cont(days, [0.2, 0.4, 0.6, 0.8]) FROM delays;
