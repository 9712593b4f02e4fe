-- The user's own label table. Rows of one patient and time must agree, and count once.
CREATE TABLE judged_labels AS
SELECT
    * EXCLUDE (window_start),
    coalesce(window_start, prediction_time - to_days(getvariable('lookback_days')::INTEGER))
        AS window_start,
    CASE
        WHEN label IS NULL THEN '1 no label'
        WHEN prediction_time > as_of() THEN '2 predicted after the as-of date'
        WHEN window_start > window_end THEN '3 the window starts after the prediction time'
        WHEN min(label) OVER same_moment != max(label) OVER same_moment THEN '4 conflicting labels'
        WHEN row_number() OVER (same_moment ORDER BY label NULLS LAST, window_start, input_row) > 1
            THEN '5 repeated row'
    END AS exclusion
FROM user_windows
WINDOW same_moment AS (PARTITION BY patient_id, prediction_time);

INSERT INTO candidates BY NAME
SELECT getvariable('task') AS task, * EXCLUDE (input_row, sample_id, task) FROM judged_labels;

CREATE VIEW first_conflict AS
SELECT min(input_row) FILTER (label = 0), min(input_row) FILTER (label = 1)
FROM judged_labels
WHERE exclusion LIKE '% conflicting labels'
GROUP BY patient_id, prediction_time
ORDER BY min(input_row)
LIMIT 1;
