-- OMOP events: the six clinical tables. A code is its concept's vocabulary and code. Where the
-- concept is 0 (unmapped), it is the source concept, or else the source value.
CREATE VIEW omop_clinical AS
SELECT
    * REPLACE (nullif(source_concept_id, '0') AS source_concept_id),
    coalesce(nullif(concept_id, '0'), nullif(source_concept_id, '0')) AS best_concept_id,
    greatest(date, datetime) AS charted_at
FROM (
    SELECT *, 'DX' AS domain FROM omop_condition_occurrence
    UNION ALL BY NAME SELECT *, 'PX' AS domain FROM omop_procedure_occurrence
    UNION ALL BY NAME SELECT *, 'DRUG' AS domain FROM omop_drug_exposure
    UNION ALL BY NAME SELECT *, 'DEVICE' AS domain FROM omop_device_exposure
    UNION ALL BY NAME SELECT *, 'MEASUREMENT' AS domain FROM omop_measurement
    UNION ALL BY NAME SELECT *, 'OBSERVATION' AS domain FROM omop_observation
);

-- The vocabulary has millions of concepts, of which few are in use.
CREATE TABLE omop_concepts AS
SELECT DISTINCT ON (concept_id) * EXCLUDE (input_row)
FROM omop_concept
WHERE concept_id != '0' AND concept_id IN (
    SELECT unnest([best_concept_id, source_concept_id])
    FROM (SELECT DISTINCT best_concept_id, source_concept_id FROM omop_clinical)
    UNION ALL
    SELECT specialty_concept_id FROM omop_provider
)
ORDER BY ALL;

CREATE OR REPLACE VIEW source_codes AS
SELECT vocabulary_id AS code_system, concept_code AS code, concept_name AS description
FROM omop_concepts
UNION ALL BY NAME FROM no_codes;

-- The type concepts of claims, billing records and discharge summaries, old and new, and the
-- statuses of a discharge diagnosis.
CREATE MACRO omop_is_billed(type_id, status_id) AS
type_id IN (32810, 32821, 32823, 32824, 32844, 32845, 32846, 32852, 32853, 32854, 32855)
OR type_id BETWEEN 38000183 AND 38000214
OR type_id BETWEEN 38000248 AND 38000265
OR status_id IN ('32896', '32903', '32909', '4230359');

CREATE OR REPLACE VIEW source_events AS
WITH timed AS (
    SELECT
        *,
        CASE
            WHEN discharged IS NULL OR value_as_number IS NOT NULL THEN false
            WHEN omop_is_billed(try_cast(type_concept_id AS BIGINT), status_concept_id) THEN true
            -- A stay's diagnosis whose type is blank, or only says EHR, is usually from the bill too,
            -- unless it has a time of its own.
            ELSE domain = 'DX' AND coalesce(type_concept_id, '0') IN ('0', '32817')
                AND (charted_at <= admitted OR latest_moment(charted_at) > charted_at)
        END AS is_billed
    FROM omop_clinical
    LEFT JOIN omop_visit_facts USING (visit_occurrence_id)
)

SELECT
    person_id AS patient_id,
    CASE WHEN is_billed THEN later_of(charted_at, discharged) ELSE charted_at END AS time,
    charted_at AS service_date,
    CASE
        WHEN best_concept_id IS NULL THEN domain
        WHEN standard.concept_code IS NULL THEN 'OMOP'
        ELSE standard.vocabulary_id
    END AS code_system,
    coalesce(standard.concept_code, best_concept_id, source_value) AS code,
    -- An ICD code may have been mapped to an observation or a measurement, so those name no system.
    coalesce(recorded.vocabulary_id, CASE WHEN domain IN ('DX', 'PX', 'DRUG') THEN domain END)
        AS source_code_system,
    coalesce(recorded.concept_code, source_value) AS source_code,
    value_as_number AS value,
    is_stay AS inpatient,
    coalesce(nullif(provider_id, '0'), visit_provider_id) AS doctor_id,
    -- Data made from claims has a row for each claim line.
    CASE WHEN domain = 'DX' THEN xor(claim_key(visit_occurrence_id), hash(time)) END AS claim,
    domain = 'DX' AS is_diagnosis,
    CASE
        WHEN charted_at IS NULL THEN 'no date'
        WHEN coalesce(best_concept_id, source_value) IS NULL
            THEN 'neither a concept nor a source value'
    END AS exclusion
FROM timed
LEFT JOIN omop_concepts AS standard ON timed.best_concept_id = standard.concept_id
LEFT JOIN omop_concepts AS recorded ON timed.source_concept_id = recorded.concept_id
UNION ALL BY NAME FROM no_events;
