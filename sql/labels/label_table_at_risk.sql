-- A label table says nothing of who is eligible, so its list holds everyone alive and enrolled.
CREATE OR REPLACE VIEW at_risk AS
SELECT
    patient_id,
    as_of()::DATE::TIMESTAMP - to_days(getvariable('lookback_days')::INTEGER) AS window_start,
    as_of()::DATE::TIMESTAMP AS prediction_time,
    as_of() AS window_end
FROM members_on(as_of()::DATE)
ANTI JOIN listed_events USING (patient_id)
ANTI JOIN (
    FROM event_spans
    WHERE as_of()::DATE - last_event::DATE > greatest(days_to_departure(), getvariable('lookback_days'))
) USING (patient_id);
