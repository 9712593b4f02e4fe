-- The paper's case-control design. A case's index date is the first case code; the window is the
-- `lookback_days` that end `gap_days` before it. A control never has a case code, and takes a
-- case's index date, on which the same rules must hold. cohorts/matching.py draws them.

-- Narrows each person's range of index dates by one rule after another. A row is a span of dates
-- that are left, or carries the rule that left none.
CREATE MACRO index_date_spans(ranges) AS TABLE
WITH narrowed AS (
    SELECT
        people.*,
        getvariable('gap_days')::INTEGER AS gap,
        greatest(earliest, of_age_from) AS from_age,
        least(latest, of_age_until) AS until_age,
        least(until_age, first_exclusion - 1) AS until_exclusion,
        least(until_exclusion, CASE WHEN NOT is_case THEN died_at::DATE END) AS until_death,
        greatest(from_age, observed.first_day + gap + getvariable('lookback_days')::INTEGER)
            AS from_observed,
        least(
            until_death,
            observed.last_day,
            -- Without enrolment, only a later event shows that someone was still in care.
            CASE WHEN getvariable('continuous_enrolment') AND NOT is_case THEN last_event::DATE END
        ) AS until_observed,
        getvariable('continuous_enrolment') AND observed.first_day IS NULL AS never_observed,
        len(getvariable('risk_codes')::VARCHAR[]) > 0
        AND (NOT is_case OR getvariable('cases_need_risk_code')) AS needs_risk_code,
        greatest(from_observed, CASE WHEN needs_risk_code THEN risk_known + gap END) AS from_risk,
        greatest(from_risk, active.first_day + gap) AS from_events,
        least(until_observed, active.last_day + gap) AS until_events,
        active.first_day IS NULL AS never_active
    FROM query_table(ranges) AS people
    LEFT JOIN deaths USING (patient_id)
    LEFT JOIN event_spans USING (patient_id)
    LEFT JOIN (FROM observation WHERE getvariable('continuous_enrolment')) AS observed
        USING (patient_id)
    LEFT JOIN active_spans AS active USING (patient)
)

SELECT
    patient,
    patient_id,
    sex,
    born,
    is_case,
    from_events AS first_day,
    until_events AS last_day,
    CASE
        WHEN first_case IS NOT NULL AND NOT is_case THEN '1 has a case code but does not meet the case rule'
        WHEN patient IS NULL THEN '2 not in the cohort'
        WHEN from_age > until_age THEN '3 outside the age range'
        WHEN from_age > until_exclusion THEN '4 has an exclusion code'
        WHEN never_observed OR from_observed > until_observed
            THEN '5 not observed from the window''s start to the index date'
        WHEN (needs_risk_code AND risk_known IS NULL) OR from_risk > until_observed
            THEN '6 no risk code by the prediction time'
        WHEN never_active OR from_events > until_events THEN '7 no events in the window'
    END AS exclusion
FROM narrowed;

CREATE VIEW case_ranges AS
SELECT *, first_case AS earliest, first_case AS latest FROM study_people WHERE is_case;

CREATE VIEW whole_ranges AS
SELECT *, DATE '0001-01-01' AS earliest, coalesce(first_case, as_of()::DATE) AS latest
FROM study_people;

-- Someone without a span is left out by the last rule that any of their rows reached.
CREATE MACRO verdicts(spans) AS TABLE
SELECT
    patient_id,
    any_value(is_case) AS is_case,
    CASE WHEN count(exclusion) = count(*) THEN max(exclusion) END AS exclusion
FROM query_table(spans)
GROUP BY patient_id;

CREATE TABLE case_spans AS FROM index_date_spans(case_ranges);
CREATE TABLE whole_spans AS FROM index_date_spans(whole_ranges);

-- `draw` is each person's place in the random order, which the other people do not change.
CREATE MACRO for_matching(spans) AS TABLE
SELECT
    patient,
    is_case,
    CASE WHEN sex IN ('female', 'male') THEN sex ELSE '' END AS sex,
    (born - DATE '1970-01-01')::DOUBLE AS born,
    first_day - DATE '1970-01-01' AS first_day,
    last_day - DATE '1970-01-01' AS last_day,
    (md5_number_lower(patient_id) >> 11) / 2 ** 53 AS draw
FROM query_table(spans)
WHERE exclusion IS NULL
ORDER BY draw, patient, first_day;
