-- Hospital readmission within `horizon_days` of a discharge, predicted at that discharge.
-- Planned readmissions are not told apart. A list holds the discharges that are still open.
CREATE OR REPLACE VIEW asked AS
WITH stays AS (
    SELECT *, discharged::DATE + getvariable('horizon_days')::INTEGER AS horizon FROM hospital_stays
)

SELECT
    patient_id,
    discharged - to_days(getvariable('lookback_days')) AS window_start,
    discharged AS prediction_time,
    discharged AS window_end,
    CASE WHEN getvariable('for_list') THEN as_of() ELSE discharged END::DATE AS member_on,
    coalesce(next_admitted::DATE <= horizon, false)::INTEGER AS label,
    CASE label WHEN 1 THEN next_admitted END AS outcome_time,
    next_admitted::DATE AS settled_on,
    next_known_at::DATE - discharged::DATE AS known_after_days,
    CASE
        WHEN exclusion IS NOT NULL OR getvariable('for_list') THEN exclusion
        -- Keeping the early readmissions of such discharges alone would inflate the rate.
        WHEN horizon > getvariable('last_day') THEN '5 follow-up runs past the as-of date'
        WHEN horizon + getvariable('run_out_days')::INTEGER > getvariable('last_day')
            THEN '6 claims for the follow-up may not have arrived'
    END AS exclusion
FROM stays
WHERE NOT getvariable('for_list') OR (horizon > as_of()::DATE AND next_admitted IS NULL);
