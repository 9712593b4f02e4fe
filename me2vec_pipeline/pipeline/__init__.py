"""A snapshot's steps as plain functions over the store. Dagster's assets only call them."""
