"""The three stages of ME2Vec, and the model that joins them."""
