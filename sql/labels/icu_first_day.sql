-- Death in hospital, and a unit stay over 3 days. Both are predicted 24 hours after the unit
-- admission for stays still in the unit, because a whole stay gives its outcome away.
INSERT INTO candidates
WITH outcomes AS (
    SELECT *, 'hospital_death' AS task, died_in_hospital AS outcome FROM known_encounters
    UNION ALL
    SELECT *, 'long_stay', end_time > start_time + INTERVAL 3 DAY FROM known_encounters
)

SELECT
    task,
    patient_id,
    NULL AS window_start,
    start_time + INTERVAL 24 HOUR AS prediction_time,
    outcome::INTEGER AS label,
    CASE
        WHEN end_time IS NULL THEN '1 no discharge time'
        WHEN end_time <= prediction_time THEN '2 left the unit within 24 hours'
        WHEN outcome IS NULL THEN '3 outcome not recorded'
    END AS exclusion
FROM outcomes
WHERE setting IN ('icu', 'stepdown');
