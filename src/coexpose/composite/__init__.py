"""Fits that are made of other fits: by subgroup and by outcome."""
