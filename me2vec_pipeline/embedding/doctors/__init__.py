"""Stage 2: vectors for doctors."""
