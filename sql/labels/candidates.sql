-- Every task's candidate samples. One that is not eligible carries the first rule it broke, led by
-- a digit or letter that orders the rules. A label table adds columns of its own.
CREATE TABLE candidates (
    task VARCHAR,
    patient INTEGER,
    patient_id VARCHAR,
    person_id VARCHAR,
    window_start TIMESTAMP,
    prediction_time TIMESTAMP,
    window_end TIMESTAMP,
    follows_person BOOLEAN,  -- whether the window holds the events of the person's other ids too
    label INTEGER,
    weight DOUBLE DEFAULT 1,
    outcome_time TIMESTAMP,
    followed DOUBLE DEFAULT 1,  -- the chance of staying under observation until the label was settled
    age_years BIGINT,
    sex VARCHAR,
    site VARCHAR,
    exclusion VARCHAR
);
