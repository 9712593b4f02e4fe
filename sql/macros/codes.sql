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
