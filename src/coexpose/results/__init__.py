"""Fitted models and their tables."""
