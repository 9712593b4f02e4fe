-- Parts from an earlier version lack the newer columns.
CREATE VIEW parts AS
SELECT * FROM (FROM no_parts UNION ALL BY NAME FROM stored_parts) INNER JOIN backtests USING (task);

-- Each task's list, from the highest risk down. A window without a risk comes last, with no rank.
CREATE TABLE ranked_parts AS
SELECT
    task,
    patient_id,
    prediction_time,
    risk,
    remaining_risk,
    CASE WHEN risk IS NOT NULL THEN row_number() OVER by_risk END AS rank,
    reasons,
    doctor_id,
    specialty,
    backtest,
    sample_id
FROM parts
WINDOW by_risk AS (
    PARTITION BY task ORDER BY risk DESC NULLS LAST, patient_id, prediction_time, sample_id
)
QUALIFY row_number() OVER by_risk <= getvariable('top');

CREATE VIEW ranked AS FROM ranked_parts ORDER BY task, rank NULLS LAST, patient_id, sample_id;

-- A leading apostrophe keeps a spreadsheet from running a cell as a formula.
CREATE MACRO as_text(cell) AS regexp_replace(cell, '^(\s*[=+\-@]|[\t\r])', '''\1');

CREATE VIEW ranked_as_text AS
SELECT * REPLACE (
    as_text(patient_id) AS patient_id,
    as_text(reasons) AS reasons,
    as_text(doctor_id) AS doctor_id,
    as_text(specialty) AS specialty,
    as_text(sample_id) AS sample_id
)
FROM ranked;

CREATE VIEW ranked_totals AS
SELECT
    task,
    count(risk) AS listed,
    count(*) - count(risk) AS unscored,
    sum(coalesce(remaining_risk, risk)) AS expected_cases
FROM ranked_parts
GROUP BY task;
