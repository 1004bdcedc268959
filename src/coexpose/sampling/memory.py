from coexpose.memory import *  # noqa: F403
