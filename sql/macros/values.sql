-- What the values of a source mean. Loaded into every connection.

CREATE MACRO known_specialty(label) AS CASE
    WHEN lower(label) NOT IN ('unknown', 'unk', 'not known', 'no matching concept', '-', '?')
        THEN label
END;

CREATE MACRO read_sex(label) AS CASE
    WHEN lower(label) IN ('f', 'female') THEN 'female'
    WHEN lower(label) IN ('m', 'male') THEN 'male'
    ELSE lower(label)
END;

-- Midnight stands for a date without a time of day, which may be as late as that day's end.
CREATE MACRO latest_moment(moment) AS CASE
    WHEN epoch_us(moment) % 86400000000 = 0 THEN make_timestamp(epoch_us(moment) + 86399999999)
    ELSE moment
END;
