"""Nonparametric Bayes shrinkage (Herring 2010), with and without pairwise products."""

from coexpose.methods.npb.api import npb
from coexpose.methods.npb.fit import NpbFit
from coexpose.methods.npb.prior import NpbPrior

__all__ = ["NpbFit", "NpbPrior", "npb"]
