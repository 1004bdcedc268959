"""The table of methods. Each is the function of its own name in the folder of that name."""

# These take a Study, and `coexpose fit --method` offers them.
COHORT_METHODS = ("bkmr", "npb", "linear", "qgcomp", "wqs", "plsi", "profiles")
METHODS = (*COHORT_METHODS, "gam", "copula")
