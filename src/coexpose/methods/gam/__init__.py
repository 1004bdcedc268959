"""Generalised additive models of daily counts, with distributed lags."""

from coexpose.methods.gam.api import gam
from coexpose.methods.gam.model import GamPrior
from coexpose.methods.gam.simulation import simulate_series

__all__ = ["GamPrior", "gam", "simulate_series"]
