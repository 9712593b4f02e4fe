-- Adds to `ranked` the best rank that each patient or doctor had in the `previous` list.
-- A spreadsheet drops the leading zeros of every id that looks like a number. So where the earlier
-- list has none, and is not in a format that keeps ids exact, they are compared without them.
SET VARIABLE lost_zeros = NOT EXISTS (FROM previous WHERE is_exact OR regexp_full_match(id, '0\d+'));

-- Our own apostrophe before a would-be formula is kept by some spreadsheets, and dropped by others.
CREATE MACRO comparable(id) AS CASE
    WHEN getvariable('lost_zeros') THEN regexp_replace(ltrim(id, ''''), '^0+(\d+)$', '\1')
    ELSE ltrim(id, '''')
END;

CREATE TABLE earlier AS
SELECT lower(task) AS task, comparable(id) AS id, min(rank) AS previous_rank
FROM previous
GROUP BY ALL;

CREATE OR REPLACE TABLE ranked AS
SELECT ranked.*, earlier.previous_rank
FROM ranked
LEFT JOIN earlier
    ON
        lower(ranked.task) = earlier.task
        AND comparable(ranked[getvariable('id_column')]) = earlier.id;

CREATE VIEW newcomers AS
SELECT task, count(rank) FILTER (previous_rank IS NULL) AS new
FROM ranked
GROUP BY task;

-- Whether an earlier id could stand for several of today's, such as 7 for 7 and 007.
SELECT
    EXISTS (
        SELECT 1
        FROM (SELECT lower(task) AS task, parts[getvariable('id_column')] AS id FROM parts) AS listed
        SEMI JOIN earlier ON listed.task = earlier.task AND comparable(listed.id) = earlier.id
        GROUP BY listed.task, comparable(listed.id)
        HAVING count(DISTINCT listed.id) > 1
    );
