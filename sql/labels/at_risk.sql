-- Rows of patient_id and a window, as a frame that `StoredCohort.sample_windows` takes.
CREATE OR REPLACE MACRO with_patients(windows) AS TABLE
SELECT
    patient,
    person_id,
    given.*,
    date_sub('year', birth_date, prediction_time) AS age_years,
    sex
FROM query_table(windows) AS given
INNER JOIN cohort_patients USING (patient_id)
ORDER BY patient, prediction_time;

-- Every case, and for each prediction time a weighted draw of the controls.
CREATE OR REPLACE MACRO thinned(samples, most_controls) AS TABLE
SELECT
    *,
    CASE label WHEN 1 THEN 1.0 ELSE greatest(count(*) OVER alike / most_controls, 1.0) END AS weight
FROM query_table(samples)
WINDOW alike AS (PARTITION BY prediction_time, label)
QUALIFY label = 1
    OR row_number() OVER (alike ORDER BY md5_number_lower(concat(patient_id, prediction_time)))
    <= most_controls;
