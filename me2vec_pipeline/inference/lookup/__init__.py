"""Putting vectors to use: neighbours, recommendations and explanations."""
