"""Convergence within imputed copies. The copies' posteriors differ by design, which is no fault."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from coexpose.arrays import Array
from coexpose.sampling.diagnostics import effective_size, varying_parameters
from coexpose.sampling.posterior import Posterior


def side_by_side(posteriors: Sequence[Posterior], most: int | None = None) -> dict[str, Array]:
    """The monitored draws, with the first chain of each copy as a chain, cut to one length."""
    length = min(posterior.shape[1] for posterior in posteriors)
    return {
        name: np.stack([posterior.draws[name][0, :length][:most] for posterior in posteriors])
        for name in posteriors[0].labels
    }


def within_copies(
    first: pd.DataFrame,
    rest: Sequence[Posterior],
    most: int | None = None,
    *,
    only: Sequence[str] | None = None,
    tails: bool = True,
) -> pd.DataFrame:
    """Add the later copies, of one chain each, to the `first` copy's table of diagnostics.

    Effective sizes are summed. R-hat is the larger of the first copy's, and that between the two
    halves of each later chain, with the variances pooled over those copies. Without `tails`,
    `ess_tail` is left out: it is half of the work, and no stopping rule needs it.
    """
    from scipy.stats import rankdata

    def scores(values: Array) -> Array:
        return special.ndtri((rankdata(values, axis=1) - 0.375) / (values.shape[1] + 0.25))

    def size(values: Array) -> float:
        values = values - values.mean(axis=1, keepdims=True)
        return effective_size(values, "mean") if np.ptp(values) > 1e-9 else values.size

    rows = {}
    traces = varying_parameters(side_by_side(rest, most), rest[0].labels)
    if only is not None:
        traces, first = {n: traces[n] for n in only if n in traces}, first[first.index.isin(only)]
    for name, trace in traces.items():
        trace = trace.astype(float)
        z, folded = scores(trace), scores(np.abs(trace - np.median(trace, axis=1, keepdims=True)))
        ends = np.quantile(trace, [0.05, 0.95], axis=1, keepdims=True) if tails else ()
        tail = min((size(trace <= end) for end in ends), default=np.nan)
        rows[name] = size(z), tail, max(map(_rhat, (z, folded)))
    later = pd.DataFrame(list(rows.values()), list(rows), ["ess_bulk", "ess_tail", "rhat"], float)
    table = first.reindex(first.index.union(later.index, sort=False).rename("parameter"))
    # A parameter that never moved in some copies lost no draws to autocorrelation there.
    later = later.reindex(table.index)
    still = len(rest) * min(most or np.inf, *(posterior.shape[1] for posterior in rest))
    for column in ("ess_bulk", "ess_tail"):
        table[column] = table[column].fillna(0) + later[column].fillna(still)
    table["rhat"] = np.fmax(table["rhat"], later["rhat"])
    return table if tails else table.drop(columns="ess_tail")


def _rhat(z: Array) -> float:
    half = z.shape[1] // 2
    halves = np.stack([z[:, :half], z[:, -half:]])
    within, apart = (
        halves.var(axis=2, ddof=1).mean(),
        halves.mean(axis=2).var(axis=0, ddof=1).mean(),
    )
    if within < 1e-20:
        return 1.0 if apart < 1e-20 else np.inf
    return float(np.sqrt((half - 1) / half + apart / within))
