"""From the chains' draws to a surface, in the form that the fine likelihood left h in."""

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.bkmr.basis import Terms
from coexpose.methods.bkmr.dense import JITTER
from coexpose.methods.bkmr.model import Model
from coexpose.methods.bkmr.roughness import roughened
from coexpose.methods.bkmr.surfaces import BasisSurface, KernelSurface, jobs_for
from coexpose.sampling.posterior import Posterior


def surface_of(
    model: Model, posterior: Posterior, jobs: int | None, *, rough: bool
) -> tuple[KernelSurface | BasisSurface, Array]:
    """Draws of h, and the linear coefficients that go with each."""
    states = max(int(posterior.ess), 50)
    if "degrees" in posterior.draws:
        return _in_basis(model, posterior, 5 * states)
    if model.family is None and "pivots" not in posterior.draws:
        surface, beta = _given_outcome(model, posterior, states, jobs, rough=rough)
    else:
        surface, beta = _interpolated(model, posterior, 3 * states)
    return surface, np.repeat(model.linear(beta), 2 * surface.pairs, axis=0)


def _in_basis(model: Model, posterior: Posterior, states: int) -> tuple[BasisSurface, Array]:
    draws = posterior.draws
    terms = Terms(draws["nodes"], draws["values"], draws["degrees"])
    surface = BasisSurface(terms, model.scale * posterior.pooled("h", states))
    return surface, model.linear(posterior.pooled("columns", states))


def _given_outcome(
    model: Model, posterior: Posterior, states: int, jobs: int | None, *, rough: bool
) -> tuple[KernelSurface, Array]:
    """h was integrated out, and is drawn given what the columns' beta leaves of the outcome."""
    working, seed, roughness = model.working, posterior.seed, None
    thetas, beta = posterior.pooled("theta", states), posterior.pooled("columns", states)
    sigmas = np.sqrt(posterior.pooled("sigma2", states))
    if rough:
        jobs = jobs_for(len(working.weights), jobs)
        roughness, sigmas, beta = roughened(working, thetas, sigmas / model.scale, beta, seed, jobs)
        sigmas = model.scale * sigmas
    targets = model.scale * (working.border[-1] - beta @ working.border[:-1])
    rows = (working.z, working.weights, working.subject)
    surface = KernelSurface(*rows, thetas, sigmas, targets, pairs=2, seed=seed, roughness=roughness)
    return surface, beta


def _interpolated(model: Model, posterior: Posterior, states: int) -> tuple[KernelSurface, Array]:
    """h was drawn at the rows or the pivots, and only has to be carried to other exposures."""
    z = posterior.draws.get("pivots", model.working.z)
    thetas, beta, h = (posterior.pooled(name, states) for name in ["theta", "columns", "h"])
    variances = posterior.pooled("sigma2", states) if model.family is None else 1.0
    sigmas, targets = np.sqrt(variances * thetas[:, -2]), model.scale * h
    thetas = np.column_stack([thetas[:, :-2], np.tile([1.0, 0.0], (len(thetas), 1))])
    rows = (z, np.full(z.shape[1], 1 / JITTER), model.working.subject[:0])
    return KernelSurface(*rows, thetas, sigmas, targets, pairs=1, seed=posterior.seed), beta
