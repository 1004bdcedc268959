"""Survey designs for the Bayesian methods. The others linearise: see `sampling.linearisation`."""

from coexpose.survey.fit import WeightedFit
from coexpose.survey.wrapper import surveying

__all__ = ["WeightedFit", "surveying"]
