-- Naming codes. Loaded into every connection.

CREATE MACRO letters_and_digits(label) AS regexp_replace(upper(label), '[^A-Z0-9]', '', 'g');

-- One name for each code system. DX and PX are diagnoses and procedures of an unstated ICD version.
CREATE MACRO canonical_system(label) AS CASE
    WHEN letters_and_digits(label) IN ('ICD9', 'ICD9CM', 'ICD9DX', 'ICD9DIAG') THEN 'ICD9CM'
    WHEN letters_and_digits(label) IN ('ICD10', 'ICD10CM', 'ICD10DX', 'ICD10DIAG') THEN 'ICD10CM'
    WHEN letters_and_digits(label) IN ('ICD9PROC', 'ICD9PX', 'ICD9PCS') THEN 'ICD9PROC'
    WHEN letters_and_digits(label) IN ('ICD10PCS', 'ICD10PROC', 'ICD10PX') THEN 'ICD10PCS'
    WHEN letters_and_digits(label) IN ('CPT', 'CPT4', 'HCPCS') THEN 'HCPCS'
    WHEN letters_and_digits(label) IN ('DX', 'DIAG', 'DIAGNOSIS', 'ICD') THEN 'DX'
    WHEN letters_and_digits(label) IN ('PX', 'PROC', 'PROCEDURE') THEN 'PX'
    ELSE replace(upper(label), ':', '_')
END;

-- 204.10 and 20410 are one ICD code. Where the system is unstated, the code's shape decides.
CREATE MACRO canonical_code(system_name, code) AS CASE
    WHEN NOT regexp_full_match(code, '[0-9A-Za-z.]{2,8}') THEN code
    WHEN system_name LIKE 'ICD%' OR system_name IN ('DX', 'PX', 'HCPCS')
        THEN upper(replace(code, '.', ''))
    WHEN system_name IS NULL
        AND regexp_full_match(code, '(?i)(\d{3}|[a-z]\d[0-9a-z]|e\d{3})\.?[0-9a-z]{0,4}')
        THEN upper(replace(code, '.', ''))
    ELSE code
END;

CREATE MACRO service_key(label, code) AS
concat(canonical_system(label) || ':', canonical_code(canonical_system(label), code));

-- Whether a service is meant by a code-list entry: CODE, CODE* or SYSTEM:CODE. An ICD code
-- includes its children. An entry without a system never means a procedure or a drug.
CREATE MACRO code_matches(system_name, code, entry_system, entry_code) AS
coalesce(
    CASE
        WHEN entry_system IS NOT NULL THEN system_name = entry_system
        ELSE coalesce(system_name NOT IN ('HCPCS', 'PX', 'ICD9PROC', 'ICD10PCS', 'NDC'), true)
    END
    AND CASE
        WHEN ends_with(entry_code, '*') OR system_name LIKE 'ICD%' OR system_name = 'DX'
            OR (system_name IS NULL AND contains(entry_code, '.'))
            THEN starts_with(
                canonical_code(system_name, code), canonical_code(system_name, rtrim(entry_code, '*.'))
            )
        ELSE canonical_code(system_name, code) = canonical_code(system_name, entry_code)
    END,
    false
);

-- A service's description as of a moment, from its history in `record_services.descriptions`.
CREATE MACRO description_at(descriptions, moment) AS
list_filter(descriptions, lambda entry: entry.since <= moment)[-1].text;

-- When each service's description changes, going by the text on its rows. `mentions` has service,
-- person_id, description and known_at. A row's text may be a note about one person, so it describes
-- a code only once `people` people share it. Until then it may do so while everyone with the code
-- has it: such a code has too few people to enter a model, and only helps to place them.
CREATE MACRO shared_descriptions(mentions, people) AS TABLE
WITH said AS MATERIALIZED (
    SELECT service, person_id, description, min(known_at) AS since
    FROM query_table(mentions)
    GROUP BY service, person_id, description
),

texts AS MATERIALIZED (
    SELECT service, description, min(since) AS first_at, min(since, people)[people] AS shared_at
    FROM said
    WHERE description IS NOT NULL
    GROUP BY service, description
),

chosen AS MATERIALIZED (
    SELECT
        service,
        min(first_at) AS first_at,
        arg_min(description, (first_at, description)) AS first_text,
        min(shared_at) AS shared_at,
        arg_min(description, (shared_at, description)) FILTER (shared_at IS NOT NULL) AS shared_text
    FROM texts
    GROUP BY service
),

-- The first moment at which someone has the code without its first text.
disputed AS (
    SELECT service, min(since) AS disputed_at
    FROM (
        SELECT service, min(since) AS since
        FROM said
        INNER JOIN chosen USING (service)
        GROUP BY service, person_id
        HAVING min(since) IS DISTINCT FROM min(since) FILTER (description = first_text)
    )
    GROUP BY service
)

SELECT service, unnest(change)
FROM (
    SELECT
        service,
        unnest([
            CASE
                WHEN first_at < least(disputed_at, shared_at, 'infinity'::TIMESTAMP)
                    THEN { 'since': first_at, 'description': first_text }
            END,
            CASE
                WHEN disputed_at < least(shared_at, 'infinity'::TIMESTAMP)
                    THEN { 'since': disputed_at, 'description': NULL }
            END,
            CASE
                WHEN shared_at IS NOT NULL THEN { 'since': shared_at, 'description': shared_text }
            END
        ]) AS change
    FROM chosen
    LEFT JOIN disputed USING (service)
)
WHERE change IS NOT NULL;

-- Coarser than any rule of spelling: two spellings of one code have the same stem.
CREATE MACRO code_stem(code) AS replace(letters_and_digits(code), '0', '');
