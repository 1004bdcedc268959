"""The piecewise-constant baseline of an excess-hazard model: intervals, time at risk and priors."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.errors import InputError
from coexpose.methods.profiles.prior import Pair
from coexpose.numerics.estimates import Draws
from coexpose.results.fit import Exhibit
from coexpose.results.labelled import Estimates, Rows, value_rows
from coexpose.storage.records import record

EVENTS_AN_INTERVAL = 10  # at least, with default cuts
MOST_DEFAULT_INTERVALS = 6
PRIOR_MISMATCH = 40  # a factor between expected and observed events that means the wrong units

BASELINE_EXHIBIT = Exhibit(
    "baseline",
    "Baseline hazard",
    "Events per unit of time among the unexposed, at average covariates.",
    figure=False,
)


def follow_up(cohort: Cohort) -> tuple[Array, Array]:
    """(n,) times of entry and of exit."""
    assert cohort.time is not None
    ended = cohort.time.values
    began = np.zeros(cohort.n) if cohort.entry is None else cohort.entry.values
    if cohort.entry is not None and (count := (began < 0).sum()):
        raise InputError(
            f"The entry time {cohort.entry.name!r} is negative in {count:,} rows. "
            "Count time from an origin that precedes every entry, such as birth."
        )
    if count := (cohort.y[ended == 0] > 0).sum():
        raise InputError(
            f"{cohort.time.name!r} is 0 for {count:,} events, which have no time at risk. "
            "Give them a short time, such as half the unit of recording."
        )
    return began, ended


@record("profiles.Baseline")
class Baseline:
    """J intervals, each open on the left."""

    cuts: Array  # (J - 1,)
    gamma: Array  # (J, 2) shape and rate of each hazard's prior

    @property
    def names(self) -> tuple[str, ...]:
        cuts = [f"{cut:.6g}" for cut in self.cuts]
        if not cuts:
            return ("all",)
        between = (f"{low} to {high}" for low, high in pairwise(cuts))
        return (f"up to {cuts[0]}", *between, f"over {cuts[-1]}")

    def at_risk(self, cohort: Cohort) -> Array:
        """(n, J) each person's time in each interval."""
        edges = np.r_[0.0, self.cuts, np.inf]
        began, ended = (np.clip(t[:, None], edges[:-1], edges[1:]) for t in follow_up(cohort))
        return ended - began

    def interval(self, cohort: Cohort) -> Array:
        """(n,) the interval in which each person left."""
        return np.searchsorted(self.cuts, follow_up(cohort)[1])

    def events(self, cohort: Cohort) -> Array:
        return np.bincount(self.interval(cohort), cohort.y, len(self.cuts) + 1)

    def log_likelihood(self, cohort: Cohort, rates: Array, log_ratio: Array) -> Array:
        """(..., n) for hazards of `rates` (J,) times the exponential of `log_ratio` (..., n)."""
        hazard = np.log(rates)[self.interval(cohort)] + log_ratio
        return cohort.y * hazard - np.exp(log_ratio) * (self.at_risk(cohort) @ rates)

    def rows(self, cohort: Cohort, rates: Array, level: float) -> Rows:
        return value_rows(
            pd.Index(self.names, name="interval"),
            events=self.events(cohort).astype(int),
            time_at_risk=self.at_risk(cohort).sum(axis=0),
            estimate=Estimates.of(Draws(rates), level),
        )


def choose_baseline(
    cohort: Cohort, cuts: Sequence[float] | None, prior: Sequence[Pair] | None
) -> Baseline:
    """Left out, the cuts share the events equally, and the priors are worth one event in all."""
    began, ended = follow_up(cohort)
    if cuts is None:
        if prior is not None:
            raise InputError("A prior on the baseline needs `cuts`, to say what it is a prior on.")
        times = ended[cohort.y > 0]
        parts = np.clip(len(times) // EVENTS_AN_INTERVAL, 1, MOST_DEFAULT_INTERVALS)
        points = np.unique(np.quantile(times, np.arange(1, parts) / parts, method="lower"))
        points = points[points < ended.max()]
    else:
        points = pd.to_numeric(pd.Series(np.ravel(cuts)), errors="coerce").to_numpy(float)
        if not (np.diff(np.r_[0.0, points]) > 0).all():
            raise InputError(f"cuts={cuts!r} cannot be used. Give positive times in rising order.")
    draft = Baseline(points, np.empty((0, 2)))
    at_risk, events = draft.at_risk(cohort).sum(axis=0), draft.events(cohort)
    assert cohort.time is not None
    if not at_risk.all():
        raise InputError(
            f"Nobody is at risk in the interval {draft.names[at_risk.argmin()]!r}: follow-up runs "
            f"from {began.min():g} to {ended.max():g}. Give cuts in the units of "
            f"{cohort.time.name!r}, within that range."
        )
    if prior is None:
        shape = np.full(len(events), 1 / len(events))
        return Baseline(points, np.column_stack([shape, shape * at_risk / (events + 0.5)]))
    gamma = np.array(prior, dtype=float).reshape(-1, 2)
    if len(gamma) != len(events):
        raise InputError(
            f"The baseline prior has {len(gamma)} pairs, and the cuts make {len(events)} "
            "intervals. Give one (shape, rate) for each."
        )
    expected = at_risk @ (gamma[:, 0] / gamma[:, 1])
    informative = gamma[:, 0].min() >= 2
    if informative and not 1 / PRIOR_MISMATCH < expected / events.sum() < PRIOR_MISMATCH:
        raise InputError(
            f"The baseline prior expects {expected:.3g} events, and there are {events.sum():,.0f}. "
            f"Give its rates in the units of {cohort.time.name!r}: to go from days to years, "
            "divide each rate by 365.25."
        )
    return Baseline(points, gamma)
