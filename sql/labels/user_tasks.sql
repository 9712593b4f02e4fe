-- The user's own label table. Rows of one task, patient and time must agree, and count once.
CREATE TABLE labelled AS
SELECT
    * EXCLUDE (cell, name, sample_id) REPLACE (name AS task, coalesce(weight, 1) AS weight),
    min(label) OVER same_moment != max(label) OVER same_moment AS conflicts,
    row_number() OVER (same_moment ORDER BY label NULLS LAST, window_start, input_row) > 1 AS repeats
FROM user_windows
INNER JOIN task_names ON coalesce(task, '') = cell
WINDOW same_moment AS (PARTITION BY name, patient_id, prediction_time);

CREATE VIEW first_conflict AS
SELECT min(input_row) FILTER (label = 0), min(input_row) FILTER (label = 1)
FROM labelled
WHERE conflicts
GROUP BY task, patient_id, prediction_time
ORDER BY min(input_row)
LIMIT 1;
