"""Bayesian kernel machine regression (Bobb et al. 2015)."""

from coexpose.methods.bkmr.api import bkmr
from coexpose.methods.bkmr.prior import BkmrPrior

__all__ = ["BkmrPrior", "bkmr"]
