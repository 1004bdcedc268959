"""Bayesian profile regression (Molitor et al. 2010), and excess-hazard regression."""
