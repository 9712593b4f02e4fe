-- OMOP persons, providers, hospital stays and observation periods.
CREATE OR REPLACE VIEW source_patients AS
SELECT DISTINCT
    person_id AS patient_id,
    person_id,
    try(make_timestamp(
        year_of_birth, coalesce(month_of_birth, 7), coalesce(day_of_birth, 1), 0, 0, 0
    )) AS birth_date,
    deaths.death_date,
    CASE gender_concept_id WHEN '8507' THEN 'male' WHEN '8532' THEN 'female' END AS sex,
    care_site_id AS site,
    NULL::TIMESTAMP AS known_at
FROM omop_person
LEFT JOIN (
    SELECT person_id, min(death_date) AS death_date FROM omop_death GROUP BY person_id
) AS deaths USING (person_id);

CREATE OR REPLACE VIEW source_doctors AS
SELECT
    provider_id AS doctor_id,
    coalesce(concept_name, specialty_source_value, nullif(specialty_concept_id, '0')) AS specialty
FROM omop_provider
LEFT JOIN omop_concepts ON concept_id = nullif(specialty_concept_id, '0');

CREATE OR REPLACE VIEW source_encounters AS
SELECT
    person_id AS patient_id,
    visit_occurrence_id AS hospital_stay_id,
    'inpatient' AS setting,
    visit_start_date AS start_time,
    possible_date(visit_end_date) AS end_time,
    NULL::BIGINT AS visit_number,
    NULL::VARCHAR AS disposition,
    NULL::BOOLEAN AS died_in_hospital,
    visit_start_date AS known_at
FROM omop_visit_occurrence
-- Inpatient Visit, Emergency Room and Inpatient Visit, Inpatient Hospital.
WHERE visit_concept_id IN ('9201', '262', '8717');

CREATE OR REPLACE VIEW source_enrolment AS
SELECT
    person_id AS patient_id,
    observation_period_start_date AS start_time,
    possible_date(observation_period_end_date) AS end_time
FROM omop_observation_period;
