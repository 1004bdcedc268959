"""From the chains' draws to a surface: one function for each form in which a solver leaves h."""

from collections.abc import Callable

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.bkmr.basis import Terms
from coexpose.methods.bkmr.data import BkmrData
from coexpose.methods.bkmr.dense import JITTER
from coexpose.methods.bkmr.parameters import LAMBDA, LAMBDA_SUBJECT, R, evenly_spaced
from coexpose.methods.bkmr.surfaces import (
    Anchors,
    BasisSurface,
    KernelSurface,
    Observations,
    Surface,
    draw_surface,
)
from coexpose.sampling.posterior import Posterior

ANCHORS = 100

# It gives draws of h, and the intercept and covariates' coefficients that go with each.
SurfaceBuilder = Callable[[BkmrData, Posterior], tuple[Surface, Array]]


def in_basis(terms: Terms, data: BkmrData, posterior: Posterior) -> tuple[BasisSurface, Array]:
    """h was drawn as coefficients of the `terms`."""
    count = 5 * _effective_states(posterior)
    thetas = posterior.pooled("theta", count)
    beyond = Anchors(
        z=_anchors(data.working.z),
        r=thetas[:, R].copy(),
        variances=thetas[:, LAMBDA].copy(),
        sigmas=np.sqrt(_residual_variances(data, posterior, count)),
        seed=posterior.seed,
    )
    surface = BasisSurface(terms, data.scale * posterior.pooled("h", count), beyond)
    return surface, data.linear(posterior.pooled("columns", count))


def given_outcome(data: BkmrData, posterior: Posterior) -> tuple[KernelSurface, Array]:
    """h was integrated out, and is drawn given what the columns' beta leaves of the outcome."""
    working = data.working
    count = _effective_states(posterior)
    thetas = posterior.pooled("theta", count)
    beta = posterior.pooled("columns", count)
    seen = Observations(
        z=working.z,
        precision=working.weights,
        subject=working.subject,
        targets=data.scale * (working.y - beta @ working.columns),
        r=thetas[:, R].copy(),
        variances=thetas[:, LAMBDA],
        subject_variances=thetas[:, LAMBDA_SUBJECT],
        sigmas=np.sqrt(_residual_variances(data, posterior, count)),
    )
    return _mirrored_draws(seen, data.linear(beta), pairs=2, seed=posterior.seed)


def interpolated(z: Array, data: BkmrData, posterior: Posterior) -> tuple[KernelSurface, Array]:
    """h was drawn at `z`, the rows or the inducing points, and only has to be carried elsewhere."""
    count = 3 * _effective_states(posterior)
    thetas = posterior.pooled("theta", count)
    seen = Observations(
        z=z,
        precision=np.full(z.shape[1], 1 / JITTER),
        subject=np.empty(0, np.int64),
        targets=data.scale * posterior.pooled("h", count),
        r=thetas[:, R].copy(),
        variances=np.ones(len(thetas)),
        subject_variances=np.zeros(len(thetas)),
        sigmas=np.sqrt(_residual_variances(data, posterior, count) * thetas[:, LAMBDA]),
    )
    linear = data.linear(posterior.pooled("columns", count))
    return _mirrored_draws(seen, linear, pairs=1, seed=posterior.seed)


def _effective_states(posterior: Posterior) -> int:
    """The chains are thinned to a multiple of this, which is larger where a state is cheap."""
    return max(int(posterior.ess), 50)


def _residual_variances(data: BkmrData, posterior: Posterior, count: int) -> Array:
    if data.working.gaussian:
        return posterior.pooled("sigma2", count)
    return np.ones(len(posterior.pooled("theta", count)))


def _mirrored_draws(
    seen: Observations, linear: Array, *, pairs: int, seed: int
) -> tuple[KernelSurface, Array]:
    """Each state gives `pairs` of draws of h, which share its linear coefficients."""
    return draw_surface(seen, pairs, seed), np.repeat(linear, 2 * pairs, axis=0)


def _anchors(z: Array) -> Array:
    """The exposures of a few rows, evenly spread from the central ones to the most outlying."""
    rows = evenly_spaced(np.argsort((z**2).sum(axis=0), kind="stable"), ANCHORS)
    return z.take(np.unique(np.r_[rows, z.argmin(axis=1), z.argmax(axis=1)]), axis=1)
