"""Measuring a solver's error: the SD, over likely states, of its log-likelihood less the exact one.

An SD, because an error that is the same in every state leaves the posterior as it is.
"""

from functools import partial

import numpy as np

from coexpose.arrays import Array
from coexpose.methods.bkmr.inducing_points import TOLERANCES, choose_inducing_points
from coexpose.methods.bkmr.solvers import ExactSolver, InducingPointSolver, Solver
from coexpose.methods.bkmr.working_model import WorkingModel
from coexpose.sampling.parallel import shared_map

ERROR_AIM = 0.12  # what warm-up asks of the target
ERROR_LIMIT = 0.3  # beyond which a fit is not converged
CHECKED_STATES = 16
MOST_DENSE_ROWS = 2_000  # up to which the exact kernel stands in for a basis that is too coarse
DENSE_CHECK_ROWS = 1_000  # up to which it is a cheaper check than inducing points are
FEW_POINTS = 32
SETTLED = 0.15  # a change in the log-likelihood, at a third of the tolerance


def affords_exact(working: WorkingModel) -> bool:
    return working.n <= MOST_DENSE_ROWS


def error_sd(values: Array, reference: Array) -> float:
    difference = values - reference
    return float(difference.std()) if np.isfinite(difference).all() else np.inf


def solver_error(solver: Solver, states: Array) -> float | None:
    """The error among `states`. None for an exact solver."""
    if solver.exact:
        return None
    values = solver.log_likelihoods(states)
    error = error_sd(values, reference_values(solver.working, states))
    if error > ERROR_AIM and not has_exact_reference(solver.working):
        return error_sd(values, reference_values(solver.working, states, careful=True))
    return error


def has_exact_reference(working: WorkingModel) -> bool:
    return affords_exact(working) and working.n <= DENSE_CHECK_ROWS


def reference_values(working: WorkingModel, states: Array, *, careful: bool = False) -> Array:
    """The exact log-likelihoods, or for many rows those on ample inducing points.

    Among few points, a tighter tolerance may add none that matters, which passes for settling. So
    before a solver is blamed, a `careful` reference takes the tightest tolerance in such states.
    """
    if has_exact_reference(working):
        return ExactSolver(working).log_likelihoods(states)

    def values(tolerance: float, thetas: Array, fewest: int = 0) -> Array:
        value = partial(_on_own_points, working, tolerance, fewest)
        return np.array(list(shared_map(value, thetas)))

    # Two states show how tight a tolerance the data need.
    before = values(TOLERANCES[1], states[:2])
    for tolerance in TOLERANCES[2:]:
        after = values(tolerance, states[:2])
        if abs(after - before).max() < SETTLED:
            break
        before = after
    if careful:
        return values(tolerance, states, FEW_POINTS)
    return np.concatenate([after, values(tolerance, states[2:])])


def _on_own_points(working: WorkingModel, tolerance: float, fewest: int, theta: Array) -> float:
    """The log-likelihood on inducing points that are chosen for this one state."""
    points = choose_inducing_points(working, theta[None], tolerance)
    if points.shape[1] < fewest:
        points = choose_inducing_points(working, theta[None], TOLERANCES[-1])
    return InducingPointSolver(working, points).log_likelihood(theta)
