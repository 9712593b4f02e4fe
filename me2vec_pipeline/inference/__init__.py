"""What users call on a fitted model. It imports neither Dagster nor MLflow."""
