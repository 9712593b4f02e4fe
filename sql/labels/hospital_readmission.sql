-- Hospital readmission within `days` of a discharge, predicted at that discharge.
-- An admission that starts by the day of the last discharge is a transfer, and extends that stay.
-- Planned readmissions are not told apart.
INSERT INTO candidates
WITH admissions AS (
    SELECT
        *,
        coalesce(start_time::DATE > max(coalesce(end_time, start_time)) OVER earlier::DATE, true)
            AS starts_anew
    FROM known_encounters
    WHERE setting = 'inpatient'
    WINDOW earlier AS (
        PARTITION BY patient_id ORDER BY start_time, end_time
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

numbered AS (
    SELECT
        *,
        sum(starts_anew::INTEGER) OVER (PARTITION BY patient_id ORDER BY start_time, end_time) AS stay
    FROM admissions
),

stays AS (
    SELECT
        patient_id,
        min(start_time) AS admitted,
        -- The stay is over only if its last admission is.
        CASE
            WHEN max(start_time) FILTER (end_time IS NOT NULL) = max(start_time) THEN max(end_time)
        END AS discharged,
        bool_or(died_in_hospital) AS died,
        lead(min(start_time)) OVER (PARTITION BY patient_id ORDER BY stay) AS next_admitted
    FROM numbered
    GROUP BY patient_id, stay
),

followed AS (
    SELECT
        stays.*,
        death_date,
        discharged::DATE + getvariable('days')::INTEGER AS horizon,
        coalesce(next_admitted::DATE <= horizon, false) AS readmitted
    FROM stays
    LEFT JOIN known_patients USING (patient_id)
)

SELECT
    'readmission' AS task,
    followed.patient_id,
    discharged - to_days(getvariable('lookback_days')) AS window_start,
    discharged AS prediction_time,
    readmitted::INTEGER AS label,
    CASE
        WHEN discharged IS NULL THEN '1 not discharged'
        WHEN discharged < admitted THEN '2 discharged before the admission'
        WHEN died OR death_date::DATE <= discharged::DATE THEN '3 died in hospital'
        -- Keeping the early readmissions of such discharges alone would inflate the rate.
        WHEN horizon > as_of()::DATE THEN '4 follow-up runs past the as-of date'
        WHEN NOT readmitted AND observation.patient_id IS NULL THEN '5 died or left during follow-up'
    END AS exclusion
FROM followed
LEFT JOIN observation
    ON followed.patient_id = observation.patient_id
    AND observation.first_day <= discharged::DATE AND observation.last_day >= horizon;
