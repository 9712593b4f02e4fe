-- The user's own label table. If it bears a built-in task's name, it replaces that task.
DELETE FROM candidates WHERE task = getvariable('task');

INSERT INTO candidates
SELECT
    getvariable('task'),
    patient_id,
    coalesce(window_start, prediction_time - to_days(getvariable('lookback_days')::INTEGER)),
    prediction_time,
    read_label(label),
    CASE
        WHEN label IS NULL THEN '1 no label'
        WHEN prediction_time > as_of() THEN '2 predicted after the as-of date'
        WHEN min(read_label(label)) OVER same_moment != max(read_label(label)) OVER same_moment
            THEN '3 conflicting labels'
        WHEN row_number() OVER (same_moment ORDER BY label NULLS LAST, window_start) > 1
            THEN '4 repeated row'
    END
FROM user_windows
WINDOW same_moment AS (PARTITION BY patient_id, prediction_time);
