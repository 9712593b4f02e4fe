-- Hospital readmission within `days` of a discharge, predicted at that discharge.
-- Planned readmissions are not told apart.
INSERT INTO candidates BY NAME
SELECT
    'readmission' AS task,
    stays.patient_id,
    window_start,
    prediction_time,
    coalesce(next_admitted::DATE <= horizon, false)::INTEGER AS label,
    CASE
        WHEN stays.exclusion IS NOT NULL THEN stays.exclusion
        -- Keeping the early readmissions of such discharges alone would inflate the rate.
        WHEN horizon > as_of()::DATE THEN '5 follow-up runs past the as-of date'
        WHEN horizon + getvariable('run_out_days')::INTEGER > as_of()::DATE
            THEN '6 claims for the follow-up may not have arrived'
        WHEN label = 0 AND observation.patient_id IS NULL THEN '7 died or left during follow-up'
    END AS exclusion
FROM hospital_stays AS stays
LEFT JOIN observation
    ON stays.patient_id = observation.patient_id
    AND observation.first_day <= prediction_time::DATE AND observation.last_day >= horizon;
