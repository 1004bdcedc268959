from coexpose.regression.models import *  # noqa: F403
