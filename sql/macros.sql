-- Reading cells and naming codes. Loaded into every connection.

-- A spreadsheet writes the id 1234 as 1234.0 or 1,234, and a long one as 1.23E+15, without its digits.
CREATE MACRO read_id(cell) AS CASE
    WHEN NOT contains(cell, '.') AND NOT contains(cell, ',') THEN cell
    WHEN regexp_full_match(cell, '\d[.,]\d+[Ee]\+\d+') THEN NULL
    WHEN regexp_full_match(cell, '[1-9]\d{0,2}(,\d{3})+') THEN replace(cell, ',', '')
    ELSE regexp_replace(cell, '^(\d+)[.,]0{1,2}$', '\1')
END;

-- 99213.0 is the code 99213, but 250.0 is an ICD code: those have at most 3 digits before the dot.
CREATE MACRO read_code(cell) AS CASE
    WHEN ends_with(cell, '.0') THEN regexp_replace(cell, '^(\d{4,})\.0$', '\1')
    ELSE cell
END;

-- 1,234.5 and 12,5 can be told apart; a lone 1,234 is read as a thousand, like 1,234,567.
CREATE MACRO read_number(cell) AS CASE
    WHEN NOT contains(cell, ',') THEN try_cast(cell AS DOUBLE)
    WHEN regexp_full_match(cell, '-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?')
        THEN try_cast(replace(cell, ',', '') AS DOUBLE)
    ELSE try_cast(replace(replace(cell, '.', ''), ',', '.') AS DOUBLE)
END;

CREATE MACRO read_integer(cell) AS CASE
    WHEN NOT contains(cell, '.') AND NOT contains(cell, ',') THEN try_cast(cell AS BIGINT)
    WHEN read_number(cell) % 1 = 0 THEN try_cast(read_number(cell) AS BIGINT)
END;

CREATE MACRO read_label(cell) AS CASE
    WHEN lower(read_id(cell)) IN ('1', 'true', 't', 'yes', 'y') THEN 1
    WHEN lower(read_id(cell)) IN ('0', 'false', 'f', 'no', 'n') THEN 0
END;

-- The fast path. Longer spellings may hold a time zone or AM/PM, and go to read_date.
CREATE MACRO read_iso_date(cell) AS CASE
    WHEN cell LIKE '____-__-__' OR cell LIKE '____-__-_____:__:__' THEN try_cast(cell AS TIMESTAMP)
END;

CREATE MACRO read_day(day_text, date_order) AS CASE
    WHEN regexp_full_match(day_text, '\d{8}') THEN try_strptime(day_text, '%Y%m%d')
    -- A spreadsheet's serial day, from 1927 to 2173. Its fraction is the time of day.
    WHEN regexp_full_match(day_text, '\d{5}( \d+)?')
        THEN TIMESTAMP '1899-12-30'
        + to_seconds(round(86400 * try_cast(replace(day_text, ' ', '.') AS DOUBLE)))
    WHEN regexp_matches(day_text, '^\d{4} ') THEN try_strptime(day_text, ['%Y %m %d', '%Y %b %d'])
    WHEN regexp_matches(day_text, '[a-z]') THEN try_strptime(day_text, [
        '%d %b %y', '%d %b %Y', '%d %B %y', '%d %B %Y', '%d%b%y', '%d%b%Y',
        '%b %d %y', '%b %d %Y', '%B %d %y', '%B %d %Y'
    ])
    WHEN date_order = 'dmy' THEN try_strptime(day_text, ['%d %m %y', '%d %m %Y'])
    ELSE try_strptime(day_text, ['%m %d %y', '%m %d %Y'])
END;

CREATE MACRO clock_pattern() AS
'[t :_]+(\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?) ?([ap]m)? ?(z|utc|[+-]\d\d(?::?\d\d)?)?$';

CREATE MACRO read_clock(clock, half) AS CASE
    WHEN clock = '' THEN INTERVAL 0 HOUR
    ELSE try_cast(clock AS INTERVAL) + to_hours(CASE
        WHEN half = 'pm' AND clock NOT LIKE '12:%' THEN 12
        WHEN half = 'am' AND clock LIKE '12:%' THEN -12
        ELSE 0
    END)
END;

-- Any other spelling of a date, with or without a time. A time zone is dropped: the local day is
-- the day of service.
CREATE MACRO read_date(cell, date_order) AS
read_day(
    trim(regexp_replace(regexp_replace(regexp_replace(regexp_replace(
        lower(read_id(cell)), clock_pattern(), ''),
        '^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(\d)(st|nd|rd|th)\b', '\2', 'g'),
        'sept\b', 'sep'),
        '[\s/.,-]+', ' ', 'g')),
    date_order
)::TIMESTAMP + read_clock(
    regexp_extract(lower(cell), clock_pattern(), 1), regexp_extract(lower(cell), clock_pattern(), 2)
);

-- De-identified data lies in the 2100s and beyond. Only an end may be the open-ended 9999-12-31.
CREATE MACRO possible_date(moment) AS
CASE WHEN moment BETWEEN TIMESTAMP '1800-01-01' AND TIMESTAMP '2999-12-31' THEN moment END;

CREATE MACRO possible_end_date(moment) AS
CASE WHEN moment BETWEEN TIMESTAMP '1800-01-01' AND TIMESTAMP '9999-12-31 23:59:59' THEN moment END;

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

CREATE MACRO known_specialty(label) AS CASE
    WHEN lower(label) NOT IN ('unknown', 'unk', 'not known', 'no matching concept', '-', '?')
        THEN label
END;

CREATE MACRO read_sex(label) AS CASE
    WHEN lower(label) IN ('f', 'female') THEN 'female'
    WHEN lower(label) IN ('m', 'male') THEN 'male'
    ELSE lower(label)
END;
