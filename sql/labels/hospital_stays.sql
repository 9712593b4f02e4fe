-- Hospital stays from admissions. An admission that starts by the day of the last discharge extends
-- that stay. So does one on the next day, if the last bill was an interim one or a transfer.
CREATE TABLE IF NOT EXISTS hospital_stays AS
WITH admissions AS (
    SELECT
        *,
        coalesce(end_time, start_time)::DATE
        + coalesce(disposition IN ('still_patient', 'transfer'), false)::INTEGER AS joins_until,
        coalesce(start_time::DATE > max(joins_until) OVER earlier, true) AS starts_anew
    FROM known_encounters
    INNER JOIN (SELECT patient_id, person_id FROM known_patients) USING (patient_id)
    WHERE setting = 'inpatient'
    WINDOW earlier AS (
        PARTITION BY person_id ORDER BY start_time, end_time
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

numbered AS (
    SELECT
        *,
        sum(starts_anew::INTEGER) OVER (PARTITION BY person_id ORDER BY start_time, end_time) AS stay
    FROM admissions
),

stays AS (
    SELECT
        person_id,
        last(patient_id ORDER BY start_time, patient_id) AS patient_id,
        min(start_time) AS admitted,
        -- Of two bills that end together, the final one outranks the interim one.
        first(
            disposition
            ORDER BY end_time DESC NULLS LAST, start_time DESC, disposition = 'still_patient', disposition
        ) AS ending,
        -- The stay is over only if its last admission is.
        CASE
            WHEN ending = 'still_patient' THEN NULL
            WHEN max(start_time) FILTER (end_time IS NOT NULL) = max(start_time) THEN max(end_time)
        END AS discharged,
        bool_or(died_in_hospital OR disposition = 'died') AS died,
        lead(min(start_time)) OVER in_turn AS next_admitted,
        lead(min(known_at)) OVER in_turn AS next_known_at
    FROM numbered
    GROUP BY person_id, stay
    WINDOW in_turn AS (PARTITION BY person_id ORDER BY stay)
)

SELECT
    * EXCLUDE (ending, died, died_on),
    CASE
        WHEN discharged IS NULL THEN '1 not discharged'
        WHEN discharged < admitted THEN '2 discharged before the admission'
        WHEN died OR died_on <= discharged::DATE THEN '3 died in hospital'
        WHEN ending = 'transfer' THEN '4 transferred to a hospital whose stay is not recorded'
    END AS exclusion
FROM stays
LEFT JOIN deaths USING (person_id);
