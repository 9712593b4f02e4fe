-- Reading cells. Loaded into every connection.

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
