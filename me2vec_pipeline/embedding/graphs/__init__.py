"""Sparse graphs, walks, skip-gram and factorization: arrays in, arrays out."""
