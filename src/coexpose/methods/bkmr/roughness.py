"""How rough the response is, drawn given the chain's r and lambda.

The Gaussian kernel is sure that h is smooth, so its intervals miss steep rises and steps. Effects
therefore come from exp(-sum of r_j ((1 - w) d_j^2 + 2 w |d_j|)), whose roughness w runs from the
Gaussian kernel at 0 to the exponential one at 1. As with the shared slope, selection does not
depend on it, so the chains keep the small basis that only a smooth kernel has.
"""

from functools import partial

import numpy as np
from scipy.special import softmax

from coexpose.arrays import Array
from coexpose.methods.bkmr.conditional import Collapsed
from coexpose.methods.bkmr.route import spaced
from coexpose.methods.bkmr.working import Working, draw_sigma, draw_slope
from coexpose.sampling.parallel import parallel_map, stream

LEVELS = np.array([0.0, 0.05, 0.15, 0.35, 0.6, 1.0])  # of w
# Weak effects say nothing of w, and would pay for a likelier roughness in wider intervals.
PRIOR = np.array([0.8, 0.04, 0.04, 0.04, 0.04, 0.04])
STATES = 8  # over which its posterior is averaged
HOPELESS = 10.0  # a fall in the log-likelihood, after which rougher levels are not tried


def chances(working: Working, theta: Array) -> Array:
    """The posterior probability of each level."""
    values = np.full(len(LEVELS), -np.inf)
    for k, level in enumerate(LEVELS):
        values[k] = Collapsed(working, theta, level).value
        if values[k] < values.max() - HOPELESS:
            break
    return softmax(values + np.log(PRIOR))


def roughened(
    working: Working, thetas: Array, sigmas: Array, beta: Array, seed: int, jobs: int | None
) -> tuple[Array, Array, Array]:
    """Each state's roughness, with the sigma and the columns' beta that go with it."""
    found = parallel_map(partial(chances, working), spaced(thetas, STATES), jobs)
    roughness = stream(seed, 0, 1, 0, 0).choice(LEVELS, len(thetas), p=np.mean(list(found), axis=0))

    def redraw(state: int) -> tuple[float, Array]:
        if not roughness[state]:
            return sigmas[state], beta[state]
        rng = stream(seed, 0, 1, 1, state)
        given = Collapsed(working, thetas[state], roughness[state])
        sigma = draw_sigma(working, given.normal, rng)
        slope = draw_slope(given.normal, sigma, rng)
        noise = sigma * rng.standard_normal((1, given.noise_size))
        return sigma, np.r_[given.draw(noise, np.array([[-slope, 1]]))[0], slope]

    redrawn = zip(*parallel_map(redraw, range(len(thetas)), jobs), strict=True)
    return roughness, *map(np.array, redrawn)  # type: ignore
