-- A user's samples. A prediction that is only a date includes that day. An exported table says so in
-- `window_end`. Any other value there is ignored, since it may be the end of the follow-up.
CREATE OR REPLACE VIEW user_windows AS
SELECT
    * EXCLUDE (prediction_time_has_time) REPLACE (
        CASE
            WHEN NOT prediction_time_has_time OR window_end = latest_moment(prediction_time)
                THEN latest_moment(prediction_time)
            ELSE prediction_time
        END AS window_end
    )
FROM user_rows;
