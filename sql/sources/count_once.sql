-- The events without the repeats that repeats.sql found.
CREATE VIEW repeated_diagnoses AS
FROM claimed_events SEMI JOIN repeated_keys USING (diagnosis_key);

CREATE OR REPLACE VIEW counted_events AS
FROM claimed_events ANTI JOIN repeated_keys USING (diagnosis_key)
UNION ALL
FROM count_diagnoses_once('repeated_diagnoses');
