from coexpose.regression.outcomes import *  # noqa: F403
