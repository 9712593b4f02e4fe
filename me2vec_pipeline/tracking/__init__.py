"""MLflow. A run's record is first written to an outbox in the home, then sent in one go.

So a killed pipeline leaves no MLflow run open, and a server that is away loses no metric.
"""
