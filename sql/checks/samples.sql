-- Rules of the samples that a schema cannot state, each with the number of rows that break it.
SELECT 'a window ends at or after its start', count(*) FROM samples WHERE window_start > window_end
UNION ALL
SELECT 'a label is 0 or 1', count(*) FROM samples WHERE label NOT IN (0, 1)
UNION ALL
SELECT 'a weight is a positive number', count(*) FROM samples WHERE NOT (weight > 0 AND isfinite(weight))
UNION ALL
SELECT 'a sample''s person is its patient''s', count(*)
FROM samples
ANTI JOIN cohort_patients USING (patient, patient_id, person_id);
