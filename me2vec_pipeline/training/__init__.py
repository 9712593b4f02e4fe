"""From a stored cohort to the saved model and its vectors."""
