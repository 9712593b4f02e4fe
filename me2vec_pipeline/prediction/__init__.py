"""Risk models, their calibration and reasons, and the ranked list."""
