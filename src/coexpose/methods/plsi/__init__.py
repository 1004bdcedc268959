"""Partial-linear single-index models, for every kind of outcome."""

from coexpose.methods.plsi.api import plsi
from coexpose.methods.plsi.fit import PlsiFit

__all__ = ["PlsiFit", "plsi"]
