"""From the chains' draws to a surface, in the form that the fine likelihood left h in."""

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.bkmr.basis import Terms
from coexpose.methods.bkmr.dense import JITTER
from coexpose.methods.bkmr.model import Model
from coexpose.methods.bkmr.route import spaced
from coexpose.methods.bkmr.surfaces import (
    Anchors,
    BasisSurface,
    KernelSurface,
    Observations,
    draw_surface,
)
from coexpose.sampling.posterior import Posterior

ANCHORS = 100


def surface_of(model: Model, posterior: Posterior) -> tuple[KernelSurface | BasisSurface, Array]:
    """Draws of h, and the linear coefficients that go with each."""
    states = max(int(posterior.ess), 50)
    if "degrees" in posterior.draws:
        return _in_basis(model, posterior, 5 * states)
    if model.family is None and "pivots" not in posterior.draws:
        surface, beta = _given_outcome(model, posterior, states)
    else:
        surface, beta = _interpolated(model, posterior, 3 * states)
    return surface, np.repeat(model.linear(beta), 2 * surface.heights.shape[1], axis=0)


def _in_basis(model: Model, posterior: Posterior, states: int) -> tuple[BasisSurface, Array]:
    draws = posterior.draws
    terms = Terms(draws["nodes"], draws["values"], draws["degrees"])
    thetas = posterior.pooled("theta", states)
    variances = posterior.pooled("sigma2", states) if model.family is None else np.ones(len(thetas))
    beyond = Anchors(
        _anchors(model.working.z),
        thetas[:, :-2].copy(),
        thetas[:, -2].copy(),
        np.sqrt(variances),
        posterior.seed,
    )
    surface = BasisSurface(terms, model.scale * posterior.pooled("h", states), beyond)
    return surface, model.linear(posterior.pooled("columns", states))


def _anchors(z: Array) -> Array:
    """The exposures of a few rows, evenly spread from the central ones to the most outlying."""
    rows = spaced(np.argsort((z**2).sum(axis=0), kind="stable"), ANCHORS)
    return z.take(np.unique(np.r_[rows, z.argmin(axis=1), z.argmax(axis=1)]), axis=1)


def _given_outcome(model: Model, posterior: Posterior, states: int) -> tuple[KernelSurface, Array]:
    """h was integrated out, and is drawn given what the columns' beta leaves of the outcome."""
    working = model.working
    thetas, beta = posterior.pooled("theta", states), posterior.pooled("columns", states)
    sigmas = np.sqrt(posterior.pooled("sigma2", states))
    targets = model.scale * (working.border[-1] - beta @ working.border[:-1])
    seen = Observations(
        z=working.z,
        precision=working.weights,
        subject=working.subject,
        targets=targets,
        r=thetas[:, :-2].copy(),
        variances=thetas[:, -2],
        subject_variances=thetas[:, -1],
        sigmas=sigmas,
    )
    return draw_surface(seen, 2, posterior.seed), beta


def _interpolated(model: Model, posterior: Posterior, states: int) -> tuple[KernelSurface, Array]:
    """h was drawn at the rows or the pivots, and only has to be carried to other exposures."""
    z = posterior.draws.get("pivots", model.working.z)
    thetas, beta, h = (posterior.pooled(name, states) for name in ["theta", "columns", "h"])
    variances = posterior.pooled("sigma2", states) if model.family is None else 1.0
    seen = Observations(
        z=z,
        precision=np.full(z.shape[1], 1 / JITTER),
        subject=model.working.subject[:0],
        targets=model.scale * h,
        r=thetas[:, :-2].copy(),
        variances=np.ones(len(thetas)),
        subject_variances=np.zeros(len(thetas)),
        sigmas=np.sqrt(variances * thetas[:, -2]),
    )
    return draw_surface(seen, 1, posterior.seed), beta
