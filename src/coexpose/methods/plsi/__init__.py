"""Partial-linear single-index models, for every kind of outcome."""
