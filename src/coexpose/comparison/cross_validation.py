"""How well each method predicts rows that it has not seen, and the best blend of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.linearisation import means
from coexpose.data.units import Units
from coexpose.data.variable import Variable
from coexpose.errors import InputError
from coexpose.numerics.families import Family, NegativeBinomial
from coexpose.numerics.penalised import Penalty
from coexpose.numerics.smoothing import select
from coexpose.regression.models import family_of
from coexpose.regression.outcomes import with_trend
from coexpose.results.mixture import PREDICT_CHUNK, MixtureFit
from coexpose.sampling import streams
from coexpose.sampling.caught import caught_warnings
from coexpose.sampling.parallel import one_blas_thread, parallel_map, stream
from coexpose.sampling.progress import progress_bar
from coexpose.storage.records import record
from coexpose.survey.fit import WeightedFit
from coexpose.survey.working import ridge, working_columns

Refit = Callable[[Cohort], MixtureFit]


@record("compare.Scores")
class Scores:
    """Arrays are by method, then for the stack, then for the covariates alone."""

    methods: tuple[str, ...]
    weights: Array  # of the methods in the stack
    deviance: Array  # held out, for each person
    behind_se: Array  # of the difference from the best method's deviance
    folds: int
    failures: dict[str, str]


@dataclass(frozen=True)
class Fold:
    """The held-out rows of one level of the modifier, and the rows that predict them."""

    number: int
    rows: Array  # positions in the whole cohort
    training: Cohort
    held: Cohort


def cross_validate(
    cohort: Cohort,
    refits: Mapping[str, Refit],
    folds: int,
    seed: int,
    jobs: int | None,
    progress: bool | None,
) -> Scores:
    """Every method is refitted without each fold. One that cannot be is left out of the scores."""
    cohort = _without_gaps(cohort)
    parts = _folds(cohort, folds, stream(seed, *streams.FOLDS))
    predictions, failures = {}, {}
    # Warnings are dropped: the full fits have said it all.
    with progress_bar("Cross-validation", progress) as update, caught_warnings():
        for done, (method, refit) in enumerate(refits.items()):
            update(done / len(refits), method)
            try:
                predictions[method] = list(parallel_map(partial(_predict, refit), parts, jobs))
            except Exception as error:
                failures[method] = reason(error)
    count = len({part.number for part in parts})
    if not predictions:
        return Scores((), np.empty(0), np.empty(0), np.empty(0), count, failures)
    with one_blas_thread():
        held = _Held(_family(cohort), parts)
        etas = np.array([held.joined(own) for own in predictions.values()])
        # The stack is scored by weights that were chosen without the fold.
        blends = {k: np.tensordot(held.stacking(etas, without=k), etas, 1) for k in range(count)}
        stacked = held.joined([blends[part.number][part.rows] for part in parts])
        scored = [*etas, stacked, held.joined([_covariates_alone(part) for part in parts])]
        deviance = np.array([held.loss(eta)[0] for eta in scored])
        best = etas[deviance[: len(etas)].argmin()]
        gaps = np.column_stack([held.gaps(best, eta) for eta in scored])
        errors = means(cohort, gaps).interval(0.95).se * gaps.any(axis=0)
        weights = held.stacking(etas)
    return Scores(tuple(predictions), weights, deviance, errors, count, failures)


def reason(error: Exception) -> str:
    """Reports are shared, and the text of an unforeseen error might quote the data."""
    return (
        str(error) if isinstance(error, InputError) else f"it stopped with {type(error).__name__}."
    )


def _without_gaps(cohort: Cohort) -> Cohort:
    """Non-detects at the limit over root 2, and blanks at a typical value.

    The imputer's values would not do: they were drawn with the held-out outcomes in view.
    """

    def filled(variable: Variable) -> Array:
        seen = variable.values[~np.isnan(variable.values)]
        typical = np.bincount(seen.astype(int)).argmax() if variable.levels else np.median(seen)
        return np.nan_to_num(variable.values, nan=float(typical))

    return cohort.filled({v.name: filled(v) for v in cohort.variables})


def _folds(cohort: Cohort, folds: int, rng: np.random.Generator) -> list[Fold]:
    """Whole subjects or PSUs are held out. Single rows are dealt evenly by level and event."""
    units = np.unique(Units.of(cohort).of_row, return_inverse=True)[1]
    levels = np.zeros(cohort.n) if cohort.modifier is None else cohort.modifier.values
    order = rng.permutation(units.max() + 1)
    if len(order) == cohort.n:
        kinds = np.empty((2, cohort.n))
        kinds[:, units] = [cohort.y * bool(cohort.outcome.levels), levels]
        order = order[np.lexsort(kinds[:, order])]
    fold = (order.argsort() % folds)[units]
    if cohort.stratum_sizes is not None:  # a stratum may be left with one unit
        sizes = cohort.stratum_sizes.sum(keepdims=True)
        cohort = replace(cohort, strata=None, stratum_sizes=sizes)
    cohort, parts = replace(cohort, modifier=None), []
    for level in np.unique(levels):
        for k in np.unique(fold[levels == level]).tolist():
            rows, others = (np.flatnonzero((levels == level) & m) for m in (fold == k, fold != k))
            if not len(others):
                raise InputError("A subgroup is all in one fold, so nothing can predict it.")
            everyone = Variable("", np.zeros(len(others)), levels=("",))
            training = replace(cohort.take(others), modifier=everyone).subgroup(0)
            parts.append(Fold(k, rows, training, cohort.take(rows)))
    return parts


def _held_terms(held: Cohort, training: Cohort) -> Array:
    """`training.x` for the held-out rows. A category that it lacks counts as its reference."""
    variables = [*filter(None, [held.visit]), *held.covariates]
    columns = {
        term: column
        for v in variables
        for term, column in zip(v.terms, v.design(v.values).T, strict=True)
    }
    return np.array([columns[term] for term in training.terms]).reshape(-1, held.n).T


def _predict(refit: Refit, fold: Fold) -> Array:
    """(rows,) or (rows, categories) predictors, at exposures held to the training range."""
    fit, seen = refit(fold.training), fold.training.z
    z, x = fold.held.z.clip(seen.min(axis=0), seen.max(axis=0)), _held_terms(fold.held, fit.cohort)
    chunks = [slice(start, start + PREDICT_CHUNK) for start in range(0, len(z), PREDICT_CHUNK)]

    def at(rows: slice, part: int) -> Array:
        if isinstance(fit, WeightedFit):  # the design changes only the spread
            return fit.draws_at(z[rows], x[rows]).mean
        return fit.response(z[rows], x[rows], part).mean

    parts = range(1 if fit.parts is None else len(fit.parts))
    eta = np.column_stack([np.concatenate([at(rows, k) for rows in chunks]) for k in parts])
    if not np.isfinite(eta).all():
        raise InputError("some of its held-out predictions were not finite.")
    return eta[:, 0] if fold.held.outcome_model.categories is None else eta


def _covariates_alone(fold: Fold) -> Array:
    training = with_trend(fold.training)
    x, family = _held_terms(fold.held, training), family_of(training)
    if not training.terms and not family.has_intercept:
        return np.zeros(len(x))
    solution = ridge(working_columns(training, exposures=False), family, 1e-2)
    x = (x - training.x.mean(axis=0)) / training.x.std(axis=0)
    x = np.hstack([x, np.ones((len(x), int(family.has_intercept)))])
    eta = x @ solution.coefficients.reshape(-1, x.shape[1]).T
    return eta[:, 0] if training.outcome_model.categories is None else eta


def _family(cohort: Cohort) -> Family:
    """One negative binomial dispersion serves every method, so that deviances compare."""
    family = family_of(cohort)
    if not isinstance(family, NegativeBinomial):
        return family
    columns = working_columns(cohort)
    return select(columns, family, [Penalty(0, np.eye(columns.shape[1] - 1))]).family


class _Held:
    """The held-out likelihood. Each fold stands alone, which gives Cox's its own risk sets."""

    def __init__(self, family: Family, folds: Sequence[Fold]) -> None:
        self.family, self.folds = family, folds
        everyone = np.arange(len(family.y))
        self.families = [family.resampled(np.isin(everyone, fold.rows)) for fold in folds]

    def joined(self, predictions: Sequence[Array]) -> Array:
        eta = np.empty((len(self.family.y), *predictions[0].shape[1:]))
        for fold, own in zip(self.folds, predictions, strict=True):
            eta[fold.rows] = own if self.family.has_intercept else own - own.mean()
        return eta

    def loss(self, eta: Array, without: int | None = None) -> tuple[float, Any]:
        """The deviance for each person, and its gradient."""
        pairs = zip(self.folds, self.families, strict=True)
        found = [family.expand(eta) for fold, family in pairs if fold.number != without]
        n = self.family.n
        return sum(at.deviance for at in found) / n, -2 * sum(at.score for at in found) / n

    def gaps(self, start: Array, end: Array) -> Array:
        """(n,) each person's part in the change of deviance: its gradient, integrated."""
        nodes, weights = np.polynomial.legendre.leggauss(5)
        path = [start + (end - start) * (1 + node) / 2 for node in nodes]
        slope = np.tensordot(weights / 2, [self.loss(eta)[1] for eta in path], 1)
        change = (slope * (end - start)).reshape(len(start), -1).sum(axis=1)
        return change * self.family.n / self.family.weights

    def stacking(self, etas: Array, without: int | None = None) -> Array:
        """The shares of the methods' predictors, adding to one, that predict best."""
        equal = np.full(len(etas), 1 / len(etas))
        unit = self.loss(np.tensordot(equal, etas, 1), without)[0] or 1.0

        def objective(shares: Array) -> tuple[float, Array]:
            loss, gradient = self.loss(np.tensordot(shares, etas, 1), without)
            return loss / unit, etas.reshape(len(etas), -1) @ gradient.ravel() / unit

        found = optimize.minimize(
            objective,
            equal,
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * len(etas),
            constraints=optimize.LinearConstraint(np.ones(len(etas)), 1, 1),
            options={"ftol": 1e-12, "maxiter": 300},
        )
        shares = np.where(found.x > 1e-6, found.x, 0)
        return np.asarray(shares / shares.sum())
