-- The candidates of the case-control design, once `drawn` holds the controls.
INSERT INTO candidates BY NAME
WITH judged AS (
    SELECT patient_id, 1 AS label, first_case AS index_date, exclusion
    FROM verdicts(case_spans)
    INNER JOIN study_people USING (patient_id)
    UNION ALL BY NAME
    SELECT
        patient_id,
        0 AS label,
        DATE '1970-01-01' + drawn.day::INTEGER AS index_date,
        drawn.weight,
        CASE
            WHEN exclusion IS NOT NULL THEN exclusion
            WHEN NOT EXISTS (FROM case_spans WHERE exclusion IS NULL) THEN '8 no eligible case to match'
            WHEN drawn.day IS NULL THEN '8 not drawn as a control'
        END AS exclusion
    FROM verdicts(whole_spans) AS verdicts
    INNER JOIN study_people USING (patient_id)
    LEFT JOIN drawn USING (patient)
    WHERE NOT verdicts.is_case
)

SELECT
    getvariable('name') AS task,
    * EXCLUDE (index_date),
    (index_date - getvariable('gap_days')::INTEGER)::TIMESTAMP AS prediction_time,
    prediction_time - to_days(getvariable('lookback_days')) AS window_start,
    latest_moment(prediction_time) AS window_end
FROM judged;
