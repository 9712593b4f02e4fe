-- One task of the user's own label table.
CREATE OR REPLACE VIEW asked AS
SELECT
    * REPLACE (
        coalesce(window_start, prediction_time - to_days(getvariable('lookback_days')::INTEGER))
            AS window_start
    ),
    NULL::DATE AS member_on,
    CASE
        WHEN label IS NULL THEN '1 no label'
        WHEN prediction_time > as_of() THEN '2 predicted after the as-of date'
        WHEN prediction_time::DATE > getvariable('last_day')::DATE
            THEN '3 the label was not known by the as-of date'
        WHEN window_start > window_end THEN '4 the window starts after the prediction time'
        WHEN conflicts THEN '5 conflicting labels'
        WHEN repeats THEN '6 repeated row'
    END AS exclusion
FROM labelled
WHERE task = getvariable('task');
