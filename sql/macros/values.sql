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
