"""ME2Vec: vectors for medical services, doctors and patients."""
