"""Quantile g-computation (Keil et al. 2020)."""

from coexpose.methods.qgcomp.api import qgcomp
from coexpose.methods.qgcomp.fit import QgcompFit

__all__ = ["QgcompFit", "qgcomp"]
