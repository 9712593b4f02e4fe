-- The samples: eligible candidates who are in the cohort and have events in their window.
CREATE TABLE judged_candidates AS
WITH numbered AS (
    SELECT
        candidates.* REPLACE (
            coalesce(window_end, prediction_time) AS window_end, coalesce(weight, 1) AS weight
        ),
        candidates.rowid AS candidate,
        patient,
        person_id
    FROM candidates
    LEFT JOIN cohort_patients USING (patient_id)
),

eligible AS (
    SELECT candidate, patient, window_start, window_end FROM numbered WHERE exclusion IS NULL
),

-- As in `Journeys.windows`, a window that ends at midnight holds that day's date-only events.
window_sizes AS (
    SELECT candidate, count(*) AS events, min(time) AS first_event
    FROM cohort_events
    INNER JOIN eligible USING (patient)
    WHERE time <= window_end
        AND coalesce(time >= window_start, true)
        AND (available_at <= window_end OR available_at = latest_moment(window_end))
    GROUP BY candidate
)

SELECT
    numbered.* EXCLUDE (candidate) REPLACE (
        coalesce(window_start, least(first_event, prediction_time)) AS window_start,
        CASE
            WHEN exclusion IS NOT NULL THEN exclusion
            WHEN patient IS NULL THEN 'X not in the cohort'
            WHEN events IS NULL THEN 'Y no events in the window'
            WHEN events NOT BETWEEN getvariable('fewest_events') AND getvariable('most_events')
                THEN 'Z too few or too many events in the window'
        END AS exclusion
    )
FROM numbered
LEFT JOIN window_sizes USING (candidate);

CREATE TABLE samples AS
SELECT
    concat_ws(
        ':', task, patient_id,
        row_number() OVER (PARTITION BY task, patient_id ORDER BY prediction_time, window_end)
    ) AS sample_id,
    judged_candidates.* EXCLUDE (exclusion),
    date_sub('year', birth_date, prediction_time) AS age_years,
    sex,
    site
FROM judged_candidates
LEFT JOIN (SELECT patient_id, birth_date, sex, site FROM known_patients) USING (patient_id)
WHERE exclusion IS NULL
ORDER BY task, patient, prediction_time, window_end;

CREATE VIEW sample_attrition AS
WITH steps AS (
    SELECT task, '0 candidates' AS step, 0 AS dropped, 0 AS dropped_positives
    FROM judged_candidates
    GROUP BY task
    UNION ALL
    SELECT task, exclusion, count(*), count(*) FILTER (label = 1)
    FROM judged_candidates
    WHERE exclusion IS NOT NULL
    GROUP BY task, exclusion
),

totals AS (
    SELECT task, count(*) AS total, count(*) FILTER (label = 1) AS total_positives
    FROM judged_candidates
    GROUP BY task
)

SELECT
    task,
    step[3:] AS reason,
    dropped,
    (total - sum(dropped) OVER so_far)::BIGINT AS remaining,
    (total_positives - sum(dropped_positives) OVER so_far)::BIGINT AS positives
FROM steps
INNER JOIN totals USING (task)
WINDOW so_far AS (PARTITION BY task ORDER BY step)
ORDER BY task, step;
