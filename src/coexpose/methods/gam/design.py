"""From one site's days to the banded design matrix and its penalties."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from coexpose.arrays import Array
from coexpose.data.cohort import FlowStep
from coexpose.data.daily import WEEKDAYS, Confounder, Daily
from coexpose.data.lags import Curve, Lags
from coexpose.errors import InputError
from coexpose.memory import check_memory
from coexpose.methods.gam.model import SeriesModel
from coexpose.numerics.designs import Band, Banded
from coexpose.numerics.penalised import Penalty
from coexpose.numerics.splines import Basis, natural_spline, p_spline
from coexpose.regression.models import INTERCEPT
from coexpose.storage.records import record

TREND, WEEKDAY = "(trend)", "(weekday)"
YEAR = 365.25
TREND_DFS = (2, 4, 6, 8, 10, 12, 16)  # a year, at which a sensitivity analysis refits
KNOTS_A_YEAR = 10
FEWEST_DAYS = 30
MOST_COEFFICIENTS = 2000
_GRAZING = 0.01  # a root sum of squares, of a function that peaks near 1
_VANISHING = 1e-8  # a sum of squares, of a unit combination of unit columns

Role = Literal["exposure", "parametric", "smooth"]


@record("gam.Term")
class Term:
    """Adjacent columns of the design. A smooth is any spline of one variable, penalised or not."""

    name: str
    role: Role
    first: int
    labels: tuple[str, ...]
    basis: Basis | None = None
    values: Array | None = None  # of an exposure, all that were observed; of a smooth, those used

    @property
    def columns(self) -> slice:
        return slice(self.first, self.first + len(self.labels))

    @property
    def penalised(self) -> bool:
        return self.basis is not None and self.basis.penalty is not None


@dataclass(frozen=True)
class Layout:
    """A model on the days that it can use."""

    used: Array  # (days,) booleans
    flow: tuple[FlowStep, ...]
    terms: tuple[Term, ...]
    design: Banded
    penalties: tuple[Penalty, ...]

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(label for term in self.terms for label in term.labels)

    @property
    def owners(self) -> list[str]:
        """The name of each column's term."""
        return [term.name for term in self.terms for _ in term.labels]

    def term(self, name: str) -> Term:
        return next(term for term in self.terms if term.name == name)


class _Block(NamedTuple):
    """A term before it has a place."""

    name: str
    role: Role
    labels: list[str]
    columns: Array | Band
    basis: Basis | None = None
    values: Array | None = None


def lay_out(days: Daily, model: SeriesModel) -> Layout:
    """Leave out each day whose lags are not all there, and build the terms on the rest."""
    exposures = [days.windows(e.values, model.lags[e.name].days) for e in days.exposures]
    covariates = [days.windows(c.variable.values, c.lags.days) for c in days.covariates]
    needed = {days.outcome.name: days.outcome.values[:, None]}
    if days.offset is not None:
        needed[days.offset.name] = days.offset.values[:, None]
    for exposure, windows in zip(days.exposures, exposures, strict=True):
        needed[f"{exposure.name} (lag {model.lags[exposure.name].span})"] = windows
    needed |= {c.name: w for c, w in zip(days.covariates, covariates, strict=True)}
    used, flow = _complete_days(needed)
    _check_length(flow, FEWEST_DAYS)

    blocks = [_Block(INTERCEPT, "parametric", [INTERCEPT], np.ones((used.sum(), 1)))]
    for exposure, windows in zip(days.exposures, exposures, strict=True):
        name, lags = exposure.name, model.lags[exposure.name]
        observed = _observed(exposure.values, windows, lags)
        blocks.append(
            _lagged(name, "exposure", windows[used], observed, lags, model.curves.get(name))
        )
    for covariate, windows in zip(days.covariates, covariates, strict=True):
        blocks.append(_covariate(covariate, windows, used, model.prior.random_walk))
    if model.weekday and not any(_is_weekday(block, days.weekday[used]) for block in blocks):
        blocks.append(_category(WEEKDAY, days.weekday[used], WEEKDAYS))
    if model.trend_df != 0:
        blocks.append(_trend(days, used, model))
    blocks = [block for block in blocks if block.labels]

    starts = np.cumsum([0, *(len(block.labels) for block in blocks)]).tolist()
    _check_size(starts[-1], "The model")
    memory = 8.0 * (4 * starts[-1] ** 2 + 2 * len(used) * len(blocks))
    check_memory(f"A model of {starts[-1]:,} coefficients", memory, "Use fewer lags and terms.")
    period = f"from {days.dates[0]} to {days.dates[-1]}"  # which shows up a mistyped year
    _check_length(flow, 2 * starts[-1], f" for {starts[-1]:,} coefficients {period}")
    terms = tuple(
        Term(block.name, block.role, first, tuple(block.labels), block.basis, block.values)
        for block, first in zip(blocks, starts, strict=False)
    )
    penalties = tuple(
        Penalty(term.first, term.basis.penalty, term.basis.size + 1 - model.prior.random_walk)
        for term in terms
        if term.basis is not None and term.basis.penalty is not None
    )
    return Layout(used, flow, terms, Banded([block.columns for block in blocks]), penalties)


def _complete_days(needed: dict[str, Array]) -> tuple[Array, tuple[FlowStep, ...]]:
    used = np.ones(len(next(iter(needed.values()))), dtype=bool)
    flow = [FlowStep("days in the series", 0, len(used))]
    for name, windows in needed.items():
        lost = used & np.isnan(windows).any(axis=1)
        used &= ~lost
        if lost.any():
            flow.append(FlowStep(f"missing {name}", int(lost.sum()), int(used.sum())))
    return used, tuple(flow)


def _check_length(flow: tuple[FlowStep, ...], least: int, purpose: str = "") -> None:
    if flow[-1].remaining < least:
        losses = "".join(f"; {step.dropped:,} are {step.reason}" for step in flow[1:])
        raise InputError(
            f"The series is too short: {flow[-1].remaining:,} of its {flow[0].remaining:,} days "
            f"can be used{losses}. At least {least:,} are needed{purpose}. Give more consecutive "
            "days, or use fewer lags and terms."
        )


def _check_size(size: int, what: str) -> None:
    if size > MOST_COEFFICIENTS:
        raise InputError(
            f"{what} would have {size:,} coefficients, and the limit is {MOST_COEFFICIENTS:,}. "
            "Check the dates, or use fewer lags, a smaller trend_df or a smaller trend_k."
        )


def _observed(values: Array, windows: Array, lags: Lags) -> Array:
    """What a curve's knots come from: every day, as in R, whether it is analysed or not."""
    values = windows.mean(axis=1) if lags.shape == "average" else values
    return np.asarray(values[~np.isnan(values)])


def _check_varies(name: str, values: Array) -> None:
    if np.ptp(values, axis=0).max() <= 1e-12 * np.abs(values).max():
        raise InputError(
            f"{name!r} is {values.flat[0]:g} on all {len(values):,} days analysed, so its effect "
            "cannot be estimated. Remove it."
        )


def _lagged(
    name: str, role: Role, windows: Array, observed: Array, lags: Lags, curve: Curve | None
) -> _Block:
    _check_varies(name, windows)
    basis = None if curve is None else curve.basis(name, observed)
    parts = [""] if basis is None else [f"spline {k + 1}, " for k in range(basis.size)]
    labels = [f"{name}[{part}{lag}]" for part in parts for lag in lags.labels]
    _check_size(len(labels), repr(name))
    columns = lags.cross_basis(windows, basis)
    return _Block(name, role, labels, columns - columns.mean(axis=0), basis, observed)


def _covariate(covariate: Confounder, windows: Array, used: Array, order: int) -> _Block:
    name, variable, lags = covariate.name, covariate.variable, covariate.lags
    if variable.levels:
        return _category(name, windows[used, 0].astype(np.int64), variable.levels)
    observed = _observed(variable.values, windows, lags)
    curve = None if covariate.df is None else Curve(covariate.df)
    if len(lags.labels) > 1 or lags.shape not in ("average", "unconstrained"):
        block = _lagged(variable.name, "parametric", windows[used], observed, lags, curve)
        return block._replace(name=name)
    x = windows[used].mean(axis=1)
    _check_varies(name, x)
    if covariate.k is not None:
        _check_size(covariate.k, repr(name))
        return _smooth(name, x, p_spline(x, covariate.k, order).centred(x))
    if curve is not None:
        return _smooth(name, x, curve.basis(name, observed))
    return _Block(name, "parametric", [name], (x - x.mean())[:, None])


def _category(name: str, codes: Array, levels: tuple[str, ...]) -> _Block:
    """Against the first level that occurs. A level may be absent from one site, or one season."""
    present, first = np.unique(codes, return_inverse=True)
    band = Band(first, np.ones((len(codes), 1)), np.eye(len(present))[:, 1:])
    return _Block(name, "parametric", [f"{name}[{levels[k]}]" for k in present[1:]], band)


def _is_weekday(block: _Block, weekday: Array) -> bool:
    """Whether a covariate is the day of the week under another name."""
    if block.role != "parametric" or not isinstance(block.columns, Band):
        return False
    pairs = len(np.unique(7 * block.columns.first + weekday))
    return pairs == len(block.labels) + 1 == len(np.unique(weekday))


def _smooth(name: str, x: Array, basis: Basis) -> _Block:
    labels = [f"{name}[spline {k + 1}]" for k in range(basis.size)]
    return _Block(name, "smooth", labels, Band(*basis.banded(x), basis.transform), basis, x)


def _trend(days: Daily, used: Array, model: SeriesModel) -> _Block:
    time = days.day[used].astype(float)
    what = f"The trend from {days.dates[0]} to {days.dates[-1]}"
    if model.trend_df is None:
        k = model.trend_k or max(6, round(KNOTS_A_YEAR * (np.ptp(time) + 1) / YEAR) + 3)
        _check_size(k, what)
        return _smooth(TREND, time, p_spline(time, k, model.prior.random_walk).centred(time))
    df = max(1, round(model.trend_df * (np.ptp(days.day) + 1) / YEAR))
    _check_size(df, what)
    knots = np.linspace(days.day[0], days.day[-1], df + 1)
    basis = _determined(natural_spline(knots, True), time, days.outcome.values[used])
    return _smooth(TREND, time, basis.centred(time))


def _determined(basis: Basis, time: Array, counts: Array) -> Basis:
    """The same spline on the days analysed, without what long gaps leave undetermined.

    R's `glm` drops those columns too. Unlike it, we also drop a function that only grazes a few
    days without events, whose coefficient would be minus infinity.
    """
    design = Banded([Band(*basis.banded(time), basis.transform)])
    gram = design.gram(np.ones(len(time)))
    norms = np.sqrt(gram.diagonal())
    kept = (norms > _GRAZING) | (np.abs(design.project(counts)) > _GRAZING * norms)
    transform = basis.transform[:, kept] / norms[kept]
    sizes, directions = np.linalg.eigh(
        gram[np.ix_(kept, kept)] / np.outer(norms[kept], norms[kept])
    )
    seen = sizes > _VANISHING
    return replace(basis, transform=transform if seen.all() else transform @ directions[:, seen])
