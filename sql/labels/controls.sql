-- A study keeps every case, and draws controls from those who were listed on the same date: up to
-- `most_controls` at random, or `controls_per_case` of the same sex and band of age. The weights
-- make them stand for all the controls of their group, and together for all those of their date.
CREATE OR REPLACE TABLE judged AS
WITH grouped AS (
    SELECT
        rowid AS candidate,
        prediction_time,
        label,
        weight,
        md5_number_lower(concat(patient_id, prediction_time)) AS draw,
        hash(
            prediction_time,
            CASE WHEN getvariable('match_sex') THEN sex END,
            floor(date_diff('day', birth_date, prediction_time) / getvariable('band_days')::DOUBLE)
        ) AS alike
    FROM judged
    WHERE exclusion IS NULL
),

groups AS (
    SELECT
        alike,
        any_value(prediction_time) AS prediction_time,
        fsum(weight) FILTER (label = 0) AS stood_for,
        coalesce(getvariable('controls_per_case')::INTEGER * sum(label), getvariable('most_controls')) AS wanted
    FROM grouped
    GROUP BY alike
),

scaled AS (
    SELECT
        alike,
        wanted,
        stood_for * sum(stood_for) OVER date / sum(stood_for) FILTER (wanted > 0) OVER date AS stood_for
    FROM groups
    WINDOW date AS (PARTITION BY prediction_time)
),

drawn AS (
    FROM grouped
    INNER JOIN scaled USING (alike)
    WHERE label = 0
    QUALIFY row_number() OVER (PARTITION BY alike ORDER BY draw) <= wanted
),

weighted AS (
    SELECT candidate, round(weight * stood_for / fsum(weight) OVER (PARTITION BY alike), 6) AS weight
    FROM drawn
)

SELECT
    judged.* REPLACE (
        coalesce(weighted.weight, judged.weight) AS weight,
        coalesce(exclusion, CASE WHEN label = 0 AND candidate IS NULL THEN 'Z not drawn as a control' END)
            AS exclusion
    )
FROM judged
LEFT JOIN weighted ON candidate = judged.rowid;
