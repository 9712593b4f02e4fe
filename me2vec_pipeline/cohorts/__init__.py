"""Snapshots, tasks and samples."""
