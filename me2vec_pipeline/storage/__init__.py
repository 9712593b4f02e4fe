"""The home, the store, manifests, saved formats and their migrations."""
