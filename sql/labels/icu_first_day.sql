-- Death in hospital, or a unit stay over 3 days. Both are predicted 24 hours after the unit
-- admission for stays still in the unit, because a whole stay gives its outcome away.
CREATE OR REPLACE VIEW asked AS
SELECT
    patient_id,
    start_time + INTERVAL 24 HOUR AS prediction_time,
    NULL::TIMESTAMP AS window_start,
    prediction_time AS window_end,
    NULL::DATE AS member_on,
    CASE getvariable('task')
        WHEN 'hospital_death' THEN died_in_hospital
        ELSE end_time > start_time + INTERVAL 3 DAY
    END::INTEGER AS label,
    CASE
        WHEN getvariable('for_list') THEN NULL
        WHEN end_time IS NULL THEN '1 no discharge time'
        WHEN end_time <= prediction_time THEN '2 left the unit within 24 hours'
        WHEN label IS NULL THEN '3 outcome not recorded'
    END AS exclusion
FROM known_encounters
WHERE setting IN ('icu', 'stepdown')
    AND (NOT getvariable('for_list') OR (label IS NULL AND end_time IS NULL AND disposition IS DISTINCT FROM 'died'));
