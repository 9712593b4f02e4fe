"""Quality and speed, side by side with the alternatives. Run `python -m benchmarks --help`."""
