-- Every task adds its candidate samples here. One that is not eligible carries the first rule it
-- broke, led by the rule's number. A null window_start means all earlier records, a null
-- window_end the prediction time, and a null weight 1. A label table adds columns of its own.
CREATE TABLE candidates (
    task VARCHAR,
    patient_id VARCHAR,
    window_start TIMESTAMP,
    prediction_time TIMESTAMP,
    window_end TIMESTAMP,
    label INTEGER,
    weight DOUBLE,
    exclusion VARCHAR
);
