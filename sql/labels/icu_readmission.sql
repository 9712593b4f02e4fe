-- ICU readmission, predicted at the unit discharge.
-- Rule 'return': the patient comes back to an ICU in the same hospital stay after time outside one,
-- which includes time in a step-down unit. Stays are ordered by time, since visit numbers disagree.
-- Rule 'not_last_visit', the paper's authors': the stay's visit number is not its hospital stay's
-- highest. That mostly counts moves to a step-down unit or straight to another ICU.
CREATE OR REPLACE VIEW asked AS
WITH stays AS (
    SELECT
        *,
        visit_number < max(visit_number) OVER (PARTITION BY hospital_stay_id) AS has_later_visit,
        min(CASE WHEN setting = 'icu' THEN start_time END) OVER (
            PARTITION BY hospital_stay_id ORDER BY start_time, visit_number, patient_id
            ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING
        ) AS next_icu_start
    FROM known_encounters
    WHERE setting IN ('icu', 'stepdown')
)

SELECT
    patient_id,
    end_time AS prediction_time,
    NULL::TIMESTAMP AS window_start,
    prediction_time AS window_end,
    NULL::DATE AS member_on,
    CASE getvariable('rule')
        WHEN 'not_last_visit' THEN has_later_visit
        ELSE coalesce(next_icu_start > end_time, false)
    END::INTEGER AS label,
    CASE label WHEN 1 THEN next_icu_start END AS outcome_time,
    CASE
        WHEN end_time IS NULL THEN '1 no discharge time'
        WHEN getvariable('rule') = 'not_last_visit'
            THEN CASE WHEN has_later_visit IS NULL THEN '2 no visit number' END
        WHEN setting = 'stepdown' THEN '2 a step-down stay, not an ICU stay'
        WHEN disposition = 'died' THEN '3 died in the unit'
        WHEN disposition = 'icu' OR next_icu_start <= end_time THEN '4 moved straight to another ICU'
        WHEN label = 1 THEN NULL
        WHEN disposition IS NULL THEN '5 discharge status not recorded'
        WHEN disposition = 'left_hospital' THEN '6 left the hospital from the unit'
    END AS exclusion
FROM stays
-- A unit stay is known only once its hospital stay has ended, so nobody can still return.
WHERE NOT getvariable('for_list');
