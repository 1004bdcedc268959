"""Weighted quantile sum regression (Carrico et al. 2015), by repeated holdout."""

from coexpose.methods.wqs.api import wqs
from coexpose.methods.wqs.fit import WqsFit

__all__ = ["WqsFit", "wqs"]
