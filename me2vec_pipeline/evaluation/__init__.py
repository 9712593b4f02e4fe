"""Judging vectors: splits, metrics with intervals, and one file a task."""
