-- Death ends the follow-up without the outcome. Someone who leaves before their label is settled
-- is neither a case nor a non-case, and those who stay are weighted to stand for them, by the
-- inverse of the Kaplan-Meier chance of staying. Without that, the early cases among the leavers
-- would inflate the rate. New members leave at another rate, so each year of tenure is apart.
CREATE OR REPLACE TABLE judged AS
WITH timed AS (
    SELECT
        *,
        least(prediction_time::DATE + getvariable('horizon_days')::INTEGER, settled_on, died_on) AS ends_on,
        observed_until < ends_on AS is_lost,
        least(ends_on, observed_until) - prediction_time::DATE AS days,
        hash(
            least((prediction_time::DATE - observed_from) // 365, 2),
            CASE WHEN getvariable('on_index_dates') THEN prediction_time END
        ) AS stratum
    FROM judged
),

endings AS (
    SELECT stratum, days, count(*) FILTER (is_lost) AS lost, count(*) AS people
    FROM timed
    WHERE exclusion IS NULL
    GROUP BY stratum, days
),

stays AS (
    SELECT
        *,
        1 - lost / greatest(sum(people) OVER (PARTITION BY stratum ORDER BY days DESC) - people + lost, 1)
            AS stays
    FROM endings
),

chances AS (
    SELECT
        stratum,
        days,
        round(coalesce(product(stays) OVER earlier, 1), 9) AS followed,
        -- Where nearly all leave, as at the end of a contract, their few cases have no non-cases.
        product(stays) OVER whole < 0.2 AND sum(lost) OVER whole >= 20 AS all_leave
    FROM stays
    WINDOW whole AS (PARTITION BY stratum),
    earlier AS (PARTITION BY stratum ORDER BY days ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)

SELECT
    * EXCLUDE (stratum, days, ends_on, is_lost, all_leave) REPLACE (
        coalesce(exclusion, CASE WHEN is_lost OR all_leave THEN 'X left during follow-up' END) AS exclusion
    ),
    1 / followed AS weight
FROM timed
LEFT JOIN chances USING (stratum, days);
