"""Where each parameter lies in theta = (r_1, ..., r_p, lambda, lambda_subject).

theta is one array, and these are plain indices, so that compiled code can use them too. Write
`theta[LAMBDA]` for one state, and `states[:, LAMBDA]` for a stack of them.
"""

import numpy as np

from coexpose.arrays import Array

R = slice(0, -2)  # the kernel's inverse squared length scales; 0 for an exposure that is out
LAMBDA = -2  # the variance of h, relative to sigma^2
LAMBDA_SUBJECT = -1  # that of the subjects' intercepts; idle in a study without them


def stack_states(r: Array, variance: Array | float, subject_variance: Array | float) -> Array:
    """(states, p + 2) from (states, p) values of r, and each state's lambdas."""
    states = np.empty((len(r), r.shape[1] + 2))
    states[:, R] = r
    states[:, LAMBDA] = variance
    states[:, LAMBDA_SUBJECT] = subject_variance
    return states


def evenly_spaced(states: Array, count: int) -> Array:
    """Up to `count` of the `states`, with the first and the last among them."""
    return states[np.unique(np.linspace(0, len(states) - 1, count).astype(int))]
