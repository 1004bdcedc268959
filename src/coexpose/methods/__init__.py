"""The table of methods. Each is the function of its own name in the folder of that name."""

# These take a Study, and `coexpose fit --method` offers them.
COHORT_METHODS = ("bkmr", "npb", "linear", "qgcomp", "wqs", "plsi", "profiles")
# These take one too, but only when they are asked for by name. They live in another's folder.
SPECIAL_METHODS = ("excess_hazard",)
METHODS = (*COHORT_METHODS, "gam", "copula")
