"""Weighted quantile sum regression (Carrico et al. 2015), by repeated holdout."""
