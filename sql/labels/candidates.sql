-- Every task adds its candidate samples here. One that is not eligible carries the first rule it
-- broke, led by the rule's number. A null window_start means all earlier records.
CREATE TABLE candidates (
    task VARCHAR,
    patient_id VARCHAR,
    window_start TIMESTAMP,
    prediction_time TIMESTAMP,
    label INTEGER,
    exclusion VARCHAR
);
