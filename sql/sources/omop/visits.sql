-- OMOP visits. The greater of a date and its datetime is the datetime, unless they disagree.
CREATE VIEW omop_visits AS
SELECT
    person_id,
    visit_occurrence_id,
    nullif(provider_id, '0') AS provider_id,
    -- Inpatient Visit, Emergency Room and Inpatient Visit, Inpatient Hospital, Intensive Care,
    -- Inpatient Critical Care Facility, Inpatient Cardiac Care Facility.
    visit_concept_id IN ('9201', '262', '8717', '32037', '581379', '581383') AS is_stay,
    -- Emergency Room Visit, Emergency Room and Inpatient Visit, Emergency Room - Hospital.
    visit_concept_id IN ('9203', '262', '8870') AS is_emergency,
    greatest(date, datetime) AS start_time,
    greatest(visit_end_date, visit_end_datetime) AS end_time,
    CASE
        WHEN coalesce(discharged_to_concept_id, discharge_to_concept_id) = '4216643' THEN 'died'
        -- A source value may be a site's own number, so only words are believed.
        WHEN regexp_matches(coalesce(discharged_to_source_value, discharge_to_source_value), '^\D')
            THEN read_disposition(coalesce(discharged_to_source_value, discharge_to_source_value))
    END AS disposition
FROM omop_visit_occurrence;

-- Repeated keys would multiply events.
CREATE TABLE omop_visit_facts AS
SELECT
    visit_occurrence_id,
    min(provider_id) AS visit_provider_id,
    bool_or(is_stay) AS is_stay,
    min(start_time) FILTER (is_stay) AS admitted,
    max(end_time) FILTER (is_stay) AS discharged
FROM omop_visits
WHERE visit_occurrence_id != '0'
GROUP BY visit_occurrence_id;

CREATE OR REPLACE VIEW source_encounters AS
SELECT DISTINCT
    person_id AS patient_id,
    visit_occurrence_id AS hospital_stay_id,
    'inpatient' AS setting,
    start_time,
    end_time,
    NULL::BIGINT AS visit_number,
    disposition,
    disposition = 'died' AS died_in_hospital,
    start_time AS known_at
FROM omop_visits
WHERE is_stay AND start_time IS NOT NULL
UNION BY NAME
SELECT person_id AS patient_id, 'emergency' AS setting, start_time, start_time AS known_at
FROM omop_visits
WHERE is_emergency AND start_time IS NOT NULL;
