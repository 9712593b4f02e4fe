-- OMOP events: the six clinical tables. A code is its concept's vocabulary and code. Where the
-- concept is 0 (unmapped), it is the source concept, or else the source value.
CREATE VIEW omop_clinical AS
SELECT *, 'DX' AS source_system FROM omop_condition_occurrence
UNION ALL BY NAME SELECT *, 'PX' AS source_system FROM omop_procedure_occurrence
UNION ALL BY NAME SELECT *, 'DRUG' AS source_system FROM omop_drug_exposure
UNION ALL BY NAME SELECT *, 'DEVICE' AS source_system FROM omop_device_exposure
UNION ALL BY NAME SELECT *, 'MEASUREMENT' AS source_system FROM omop_measurement
UNION ALL BY NAME SELECT *, 'OBSERVATION' AS source_system FROM omop_observation;

-- Repeated keys would multiply events.
CREATE TABLE omop_concepts AS
SELECT DISTINCT ON (concept_id) * FROM omop_concept ORDER BY ALL;

CREATE TABLE omop_visit_providers AS
SELECT visit_occurrence_id, min(nullif(provider_id, '0')) AS provider_id
FROM omop_visit_occurrence
GROUP BY visit_occurrence_id;

CREATE OR REPLACE VIEW source_events AS
WITH mapped AS (
    SELECT *, coalesce(nullif(concept_id, '0'), nullif(source_concept_id, '0')) AS best_concept_id
    FROM omop_clinical
)

SELECT
    mapped.person_id AS patient_id,
    mapped.time,
    CASE
        WHEN mapped.best_concept_id IS NULL THEN mapped.source_system
        WHEN concepts.concept_code IS NULL THEN 'OMOP'
        ELSE concepts.vocabulary_id
    END AS code_system,
    coalesce(concepts.concept_code, mapped.best_concept_id, mapped.source_value) AS code,
    concepts.concept_name AS description,
    coalesce(nullif(mapped.provider_id, '0'), visits.provider_id) AS doctor_id,
    NULL::VARCHAR AS specialty,
    mapped.visit_occurrence_id AS encounter_id,
    NULL::TIMESTAMP AS known_at,
    CASE
        WHEN coalesce(mapped.best_concept_id, mapped.source_value) IS NULL
            THEN 'neither a concept nor a source value'
    END AS exclusion
FROM mapped
LEFT JOIN omop_concepts AS concepts ON mapped.best_concept_id = concepts.concept_id
LEFT JOIN omop_visit_providers AS visits ON mapped.visit_occurrence_id = visits.visit_occurrence_id
UNION ALL BY NAME FROM no_events;
