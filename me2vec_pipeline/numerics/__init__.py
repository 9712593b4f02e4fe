"""Sparse arrays, threads and optimizers that know nothing of health records."""
