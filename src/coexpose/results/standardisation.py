"""Risks and rates at given exposures, averaged over the cohort's own covariates.

Every method's predictor is h(z) + x'beta, so a standardised risk depends on the covariates only
through the distribution of x'beta. That is taken as known.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, sparse, special

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.errors import InputError
from coexpose.numerics.estimates import Draws, Estimate, Normal
from coexpose.numerics.risk_sets import RiskSets
from coexpose.numerics.standardisation import INVERSE_LINKS, mean_outcome
from coexpose.sampling import streams
from coexpose.sampling.parallel import stream
from coexpose.scales import RiskBy, Scale, is_ratio

# A fit's linear predictor, at standardised exposures (m, p) and covariate terms (m, q).
Response = Callable[[Array, Array], Estimate]

STRATA = 128  # of x'beta; more would change a risk by under one part in a thousand
NODES = 21  # of the quadrature over random intercepts
CHUNK = 2_000  # rows at a time


@dataclass(frozen=True)
class Link:
    """From a fit's predictor to a person's risk or rate."""

    name: str
    subject_sd: float = 0.0  # of random intercepts, which the average is also taken over


def link_of(cohort: Cohort) -> Link | None:
    """None where the outcome has no risk or rate."""
    link = cohort.outcome_model.link
    return None if link is None or link == "identity" else Link(link)


def standardised(
    response: Response, cohort: Cohort, link: Link | None, z: Array, scale: Scale
) -> Estimate:
    """The risk or rate if everyone had each row of `z`; its log, for a ratio."""
    link = _checked_link(cohort, link, scale)
    m, q = len(z), len(cohort.terms)
    # The rows of z, then the first again with each covariate term raised by one.
    covariates = np.vstack([np.zeros((m, q)), np.eye(q)])
    joint = response(np.vstack([z, np.tile(z[0], (q, 1))]), covariates)
    if isinstance(scale, RiskBy):
        joint = _with_baseline(response, cohort, link, joint, scale.time)
    x, shifts, shares = _strata(cohort, link, joint.mean[m:] - joint.mean[0])

    def risks(values: Array) -> Array:
        total = np.zeros((len(values), m))
        others = (values[:, m:] - values[:, :1]) @ x.T + shifts
        for k in range(len(shares)):  # one at a time, since each holds every draw
            total += mean_outcome(link.name, values[:, :m, None], others[:, [k]], shares[[k]])
        return np.log(total) if is_ratio(scale) else total

    return joint.transformed(risks)


def _checked_link(cohort: Cohort, link: Link | None, scale: Scale) -> Link:
    if link is None:
        raise InputError(
            f"scale={scale!r} is for binary, count and survival outcomes, and "
            f"{cohort.outcome.name!r} is {cohort.family}. Use scale='link'."
        )
    if cohort.time is not None and not isinstance(scale, RiskBy):
        raise InputError(
            f"A risk of {cohort.outcome.name!r} needs a time, in units of {cohort.time.name!r}. "
            f"Use scale=cx.RiskBy({np.median(cohort.time.values):.3g}, {scale!r}), say."
        )
    if cohort.time is None and isinstance(scale, RiskBy):
        raise InputError(
            f"RiskBy is for survival outcomes, and {cohort.outcome.name!r} is {cohort.family}. "
            f"Use scale={scale.scale!r}."
        )
    return link


def _people(cohort: Cohort) -> Array:
    """(n,) how many people each row stands for."""
    counts = [v.values for v in (cohort.frequency, cohort.weights) if v is not None]
    return np.prod([np.ones(cohort.n), *counts], axis=0)


def _strata(cohort: Cohort, link: Link, beta: Array) -> tuple[Array, Array, Array]:
    """Mean covariates, fixed shifts and shares of groups of people who have much the same risk."""
    # A rate is for one unit of person-time, so there the offset drops out.
    offset = cohort.offset.analysed if cohort.offset and link.name != "log" else np.zeros(cohort.n)
    columns = np.column_stack([cohort.x, offset])
    nodes, masses = special.roots_hermitenorm(NODES if link.subject_sd else 1)
    shifts = np.tile(link.subject_sd * nodes, cohort.n)
    eta = np.repeat(columns @ np.r_[beta, 1], len(nodes)) + shifts
    stratum = np.unique(eta // max(np.ptp(eta) / STRATA, 1e-6), return_inverse=True)[1]
    weights = np.outer(_people(cohort), masses).ravel()
    totals = np.bincount(stratum, weights)
    members = sparse.csr_array((weights, (stratum, np.repeat(np.arange(cohort.n), len(nodes)))))
    means = members @ columns / totals[:, None]
    shifts = means[:, -1] + np.bincount(stratum, weights * shifts) / totals
    return means[:, :-1], shifts, totals / totals.sum()


def _with_baseline(
    response: Response, cohort: Cohort, link: Link, joint: Estimate, time: float
) -> Estimate:
    """Add the log of Breslow's cumulative hazard by `time`, with its error, to every entry."""
    chunks = [slice(start, start + CHUNK) for start in range(0, cohort.n, CHUNK)]

    def at(rows: slice) -> Estimate:
        return response(cohort.z[rows], cohort.x[rows])

    eta = np.concatenate([at(rows).mean for rows in chunks])
    level, noise, gradient = _breslow(cohort, eta, time)
    if link.subject_sd:
        level += _within_subjects(level + eta, _people(cohort), link.subject_sd)
    level += gradient @ eta
    weighted = [at(rows).combine(gradient[None, rows]) for rows in chunks]
    centre = level - sum(one.mean for one in weighted)
    if isinstance(joint, Normal):
        root = joint.root - sum(one.root for one in weighted if isinstance(one, Normal))
        return replace(joint, mean=joint.mean + centre, root=np.insert(root, 0, noise, axis=0))
    values = joint.values + level - sum(one.values for one in weighted if isinstance(one, Draws))
    errors = stream(0, *streams.BASELINE_NOISE).standard_normal((len(values), 1))
    point = None if joint.point is None else joint.point + centre
    return Draws(values + noise * (errors - errors.mean()), point)


def _within_subjects(eta: Array, people: Array, sd: float) -> float:
    """Breslow's hazard is the whole cohort's. This shift keeps its risk once frailty is added."""
    risk, (nodes, masses) = INVERSE_LINKS["hazard"], special.roots_hermitenorm(NODES)

    def excess(shift: float) -> float:
        frail = risk(eta[:, None] + shift + sd * nodes) @ masses / masses.sum()
        return float(people @ (frail - risk(eta)))

    return float(optimize.brentq(excess, -10 * (1 + sd), 10 * (1 + sd)))


def _breslow(cohort: Cohort, eta: Array, time: float) -> tuple[float, float, Array]:
    """The log cumulative hazard, its SD given `eta`, and (n,) minus its gradient in `eta`."""
    assert cohort.time is not None
    exits, people = cohort.time.values, _people(cohort)
    counted = (cohort.y > 0) & (exits <= time)
    if not counted.any() or time > exits.max():
        raise InputError(
            f"RiskBy({time:g}) is outside the follow-up: {cohort.time.name!r} runs from a first "
            f"event at {exits[cohort.y > 0].min():g} to {exits.max():g}. Use a time in that range."
        )
    times, when = np.unique(exits[counted], return_inverse=True)
    sets = RiskSets.at(times, exits, cohort.entry.values if cohort.entry else None)
    eta = eta + (cohort.offset.analysed if cohort.offset else 0)
    risk = people * np.exp(eta - eta.mean())
    at_risk = sets.totals(risk)
    steps = np.bincount(when, people[counted]) / at_risk
    hazard = steps.sum()
    squares = people * (cohort.weights.values if cohort.weights else 1)
    noise = np.sqrt(np.sum(squares[counted] / at_risk[when] ** 2)) / hazard
    gradient = risk * sets.accrued(steps / at_risk) / hazard
    return float(np.log(hazard) - eta.mean()), float(noise), gradient
