"""Fits that are made of other fits: by subgroup, by outcome and by method."""

from coexpose.composite.wrapper import splitting

__all__ = ["splitting"]
