"""The parametric counterpart of the mixture methods, for every kind of outcome."""

from coexpose.methods.linear.api import linear
from coexpose.methods.linear.fit import LinearFit, SeparateFits

__all__ = ["LinearFit", "SeparateFits", "linear"]
