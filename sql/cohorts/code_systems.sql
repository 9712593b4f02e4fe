-- The cohort by code system: a preview that holds no single code or patient.
SELECT
    coalesce(canonical_system(code_system), 'not stated') AS code_system,
    count(*) AS services,
    sum(events)::BIGINT AS events,
    (sum(with_doctor) / sum(events))::DOUBLE AS share_with_doctor
FROM cohort_services
INNER JOIN (
    SELECT service, count(*) AS events, count(*) FILTER (doctor >= 0) AS with_doctor
    FROM cohort_events
    GROUP BY service
) USING (service)
GROUP BY 1
ORDER BY events DESC, 1
LIMIT 12;
