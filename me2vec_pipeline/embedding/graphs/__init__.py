"""Co-occurrence graphs, walks and skip-gram: arrays in, arrays out."""
