"""Stage 3: vectors for patients, and the doctors whom they will see."""
