-- What each row does to its claim. A claim and its adjustments are a family: they share an id, or
-- name the original's, or without ids share a day.
CREATE VIEW claims_actions AS
SELECT
    *,
    coalesce(original_claim_id, claim_id, care_date::DATE::VARCHAR) AS named_family,
    CASE
        WHEN stated IN ('denied', 'void', 'reversal', 'line_reversal') THEN stated
        WHEN amount < 0 THEN 'refund'
        WHEN stated IS NOT NULL OR original_claim_id != claim_id THEN 'replacement'
        ELSE 'original'
    END AS action
FROM claims_entries;

CREATE TABLE claims_adjusting AS
FROM claims_actions
WHERE action != 'original' OR claim_version > (SELECT min(claim_version) FROM claims_entries);
