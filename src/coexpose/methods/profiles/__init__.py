"""Bayesian profile regression (Molitor et al. 2010), and excess-hazard regression."""

from coexpose.methods.profiles.api import profiles
from coexpose.methods.profiles.excess import ExcessHazardFit, excess_hazard
from coexpose.methods.profiles.fit import ProfilesFit
from coexpose.methods.profiles.prior import ExcessHazardPrior, ProfilesPrior

__all__ = [
    "ExcessHazardFit",
    "ExcessHazardPrior",
    "ProfilesFit",
    "ProfilesPrior",
    "excess_hazard",
    "profiles",
]
