-- Cells are read in `sources/reading/`. These remain until their last callers have gone.
CREATE MACRO read_id(cell) AS CASE
    WHEN NOT contains(cell, '.') AND NOT contains(cell, ',') THEN cell
    WHEN regexp_full_match(cell, '\d[.,]\d+[Ee]\+\d+') THEN NULL
    WHEN regexp_full_match(cell, '[1-9]\d{0,2}(,\d{3})+') THEN replace(cell, ',', '')
    ELSE regexp_replace(cell, '^(\d+)[.,]0{1,2}$', '\1')
END;

CREATE MACRO read_label(cell) AS CASE
    WHEN lower(read_id(cell)) IN ('1', 'true', 't', 'yes', 'y') THEN 1
    WHEN lower(read_id(cell)) IN ('0', 'false', 'f', 'no', 'n') THEN 0
END;

CREATE MACRO possible_date(moment) AS moment;
