"""Stage 1: vectors for services."""
