"""Multiple imputation of non-detects and blanks, as a wrapper around any cohort method."""

from coexpose.imputation.wrapper import imputing

__all__ = ["imputing"]
