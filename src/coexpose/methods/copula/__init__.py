"""Gaussian-copula regression of several biomarkers on their determinants."""

from coexpose.methods.copula.api import copula
from coexpose.methods.copula.fit import CopulaFit
from coexpose.methods.copula.prior import CopulaPrior

__all__ = ["CopulaFit", "CopulaPrior", "copula"]
