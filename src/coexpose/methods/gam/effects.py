"""The tables of exposure effects, for one site or pooled over several."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy import special

from coexpose.arrays import Array
from coexpose.data.lags import Lags
from coexpose.errors import InputError, check_between, check_choice, check_whole
from coexpose.methods.gam.model import SeriesModel, by_exposure
from coexpose.methods.gam.pooling import pool
from coexpose.methods.gam.site import Direction, SiteFit
from coexpose.numerics.estimates import Draws, Estimate
from coexpose.results.fit import Fit
from coexpose.results.labelled import estimate_table
from coexpose.sampling import streams
from coexpose.sampling.parallel import stream
from coexpose.scales import LINK_SCALES, Scale

Per = float | Literal["iqr"] | Mapping[str, Any]
Reference = float | Literal["minimum"] | Mapping[str, Any] | None
Span = int | tuple[int, int] | None


def risk_table(estimate: Estimate, index: pd.Index, level: float, scale: Scale) -> pd.DataFrame:
    """Log relative risks, or those on `scale`, with the percent change beside them."""
    check_choice("scale", scale, LINK_SCALES)
    table, percent = (estimate_table(estimate, index, level, s) for s in (scale, "percent"))
    return table.assign(
        percent=percent["estimate"], percent_lower=percent["lower"], percent_upper=percent["upper"]
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LagEffects(Fit):
    """The effect tables of `GamFit`. Those of relative risks also have the `percent` change."""

    parts: tuple[SiteFit, ...]
    seed: int

    @property
    def model(self) -> SeriesModel:
        return self.parts[0].model

    @property
    def exposures(self) -> list[str]:
        return list(self.model.lags)

    def lags(self, per: Per = 1, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        """The effect of a rise of `per` at each lag. On a curve, its `start` is the median.

        Args:
            per: The rise in exposure: a number of units, "iqr", or a dict of those by exposure.
            level: The intervals' coverage.
            scale: "link" for log relative risks, "ratio" for relative risks, or "percent".

        Returns:
            A row for each (exposure, lag).
        """

        def table(name: str) -> pd.DataFrame:
            days = self.model.lags[name].days
            effect = self._pooled(self._rise(name, per, np.eye(len(days))))
            risks = risk_table(effect, pd.Index(days, name="lag"), level, scale)
            return risks.assign(**self._step(name, per))

        return self._by_exposure(None, table)

    def cumulative(
        self, per: Per = 1, lags: Span = None, *, level: float = 0.95, scale: Scale = "link"
    ) -> pd.DataFrame:
        """The effect of a rise of `per`, summed over lags.

        Args:
            per: The rise in exposure: a number of units, "iqr", or a dict of those by exposure.
            lags: One lag or (first, last), among those fitted. Left out, all of them.
            level: The intervals' coverage.
            scale: "link" for log relative risks, "ratio" for relative risks, or "percent".

        Returns:
            A row for each exposure.
        """

        def table(name: str) -> pd.DataFrame:
            effect = self._pooled(self._rise(name, per, self._span(name, lags)))
            return risk_table(effect, pd.Index([0]), level, scale).assign(**self._step(name, per))

        return self._by_exposure(None, table).droplevel(1)

    def curves(
        self,
        exposure: str | None = None,
        *,
        at: Any = None,
        reference: Reference = None,
        lags: Span = None,
        points: int = 50,
        level: float = 0.95,
        scale: Scale = "link",
    ) -> pd.DataFrame:
        """The exposure-response curve: the effect of each value, summed over lags.

        Args:
            exposure: One exposure. Left out, all of them.
            at: The exposure's values, or a dict of them by exposure. Left out, its whole range.
            reference: A value, "minimum" for that of least risk, or a dict of those by exposure.
                Left out, the median.
            lags: One lag or (first, last), among those fitted. Left out, all of them.
            points: How many values span the range, without `at`.
            level: The intervals' coverage.
            scale: "link" for log relative risks, "ratio" for relative risks, or "percent".

        Returns:
            A row for each (exposure, value), against its `reference`.
        """

        def table(name: str) -> pd.DataFrame:
            values, base = self._grid(name, at, points), self._reference(name, reference)
            span = self._span(name, lags)
            effect = self._pooled([part.effect(name, values, base, span) for part in self.parts])
            index = pd.Index(values, name="value")
            return risk_table(effect, index, level, scale).assign(reference=base)

        return self._by_exposure(exposure, table)

    def surface(
        self,
        exposure: str | None = None,
        *,
        at: Any = None,
        reference: Reference = None,
        points: int = 25,
        level: float = 0.95,
        scale: Scale = "link",
    ) -> pd.DataFrame:
        """As `curves`, lag by lag.

        Args:
            exposure: One exposure. Left out, all of them.
            at: The exposure's values, or a dict of them by exposure. Left out, its whole range.
            reference: A value, "minimum" for that of least risk, or a dict of those by exposure.
                Left out, the median.
            points: How many values span the range, without `at`.
            level: The intervals' coverage.
            scale: "link" for log relative risks, "ratio" for relative risks, or "percent".

        Returns:
            A row for each (exposure, value, lag), against its `reference`.
        """

        def table(name: str) -> pd.DataFrame:
            values, base = self._grid(name, at, points), self._reference(name, reference)
            days = self.model.lags[name].days
            each = np.eye(len(days))
            effect = self._pooled([part.effect(name, values, base, each) for part in self.parts])
            index = pd.MultiIndex.from_product([values, days], names=["value", "lag"])
            return risk_table(effect, index, level, scale).assign(reference=base)

        return self._by_exposure(exposure, table)

    def minimum(self, *, level: float = 0.95) -> pd.DataFrame:
        """Where each curve's cumulative risk is least, among percentiles 1 to 99, site by site."""
        if not self.model.curves:
            raise InputError("A straight line has no minimum. Fit with curves=cx.Curve(df=4).")

        def row(part: SiteFit, name: str) -> pd.DataFrame:
            grid, lowest = part.minimum(name, stream(self.seed, *streams.MINIMUM_RISK))
            draws = Draws(grid[lowest[1:], None], grid[lowest[:1]])
            return estimate_table(draws, pd.Index([name], name="exposure"), level).assign(
                percentile=lowest[0] + 1
            )

        return self._by_site(lambda part: pd.concat([row(part, n) for n in self.model.curves]))

    def attributable(
        self,
        exposure: str | None = None,
        *,
        reference: Reference = None,
        direction: Direction = "backward",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The counts due to exposure, with their fractions of all counts. Sites are added up.

        Args:
            exposure: One exposure. Left out, all of them.
            reference: A value, "minimum" for that of least risk, or a dict of those by exposure.
                Left out, a curve's minimum and a line's zero.
            direction: "backward" takes a day's count as due to earlier exposures. "forward" takes
                later counts as due to a day's exposure.
            level: The intervals' coverage.

        Returns:
            A row for each (exposure, part): "all", and "below" and "above" the reference.
        """
        check_choice("direction", direction, get_args(Direction))

        def table(name: str) -> pd.DataFrame:
            usual = "minimum" if name in self.model.curves else 0
            asked = by_exposure("reference", reference, self.exposures).get(name, usual)
            bases = [self._reference(name, asked, [part]) for part in self.parts]
            sums = [
                part.attributable(
                    name, base, direction, stream(self.seed, *streams.ATTRIBUTABLE, k)
                )
                for k, (part, base) in enumerate(zip(self.parts, bases, strict=True))
            ]
            numbers = Draws(
                np.sum([draws.values for draws, _ in sums], axis=0),
                np.sum([draws.mean for draws, _ in sums], axis=0),
            )
            rows = estimate_table(numbers, pd.Index(["all", "below", "above"], name="part"), level)
            shares = rows / sum(total for _, total in sums)
            return rows.assign(
                fraction=shares["estimate"],
                fraction_lower=shares["lower"],
                fraction_upper=shares["upper"],
                reference=bases[0] if len(set(bases)) == 1 else np.nan,
            )

        return self._by_exposure(exposure, table)

    def sites(self, per: Per = 1, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        """Each site's own cumulative effect.

        Args:
            per: The rise in exposure: a number of units, "iqr", or a dict of those by exposure.
            level: The intervals' coverage.
            scale: "link" for log relative risks, "ratio" for relative risks, or "percent".

        Returns:
            A row for each (exposure, site).
        """
        index = pd.Index([part.days.site for part in self.parts], name="site")

        def table(name: str) -> pd.DataFrame:
            effects = self._rise(name, per, self._span(name, None))
            rows = [risk_table(e, index[[k]], level, scale) for k, e in enumerate(effects)]
            return pd.concat(rows).assign(**self._step(name, per))

        return self._by_exposure(None, table)

    def heterogeneity(self, per: Per = 1) -> pd.DataFrame:
        """How much the sites' cumulative effects differ.

        Args:
            per: The rise in exposure: a number of units, "iqr", or a dict of those by exposure.

        Returns:
            By exposure: the SD `tau` of the true effects, `i2`, and Cochran's `q` with its
            `p_value`.
        """
        if (df := len(self.parts) - 1) == 0:
            raise InputError("This fit has one site. Give the series its `site` column.")
        rows = []
        for name in self.exposures:
            _, (tau,), (q,) = pool(self._rise(name, per, self._span(name, None)))
            rows.append((tau, 1 - df / max(q, df), q, special.chdtrc(df, q)))
        index = pd.Index(self.exposures, name="exposure")
        return pd.DataFrame(rows, index, ["tau", "i2", "q", "p_value"])

    def percentiles(self, name: str, percentiles: Any) -> Array:
        """Of an exposure; with several sites, the median of theirs."""
        each = [np.percentile(part.values(name), percentiles) for part in self.parts]
        return np.asarray(np.median(each, axis=0))

    @staticmethod
    def _pooled(estimates: Sequence[Estimate]) -> Estimate:
        return estimates[0] if len(estimates) == 1 else pool(estimates).estimate

    def _by_exposure(self, one: str | None, table: Callable[[str], pd.DataFrame]) -> pd.DataFrame:
        if one is not None:
            check_choice("exposure", one, self.exposures)
        names = self.exposures if one is None else [one]
        return pd.concat({name: table(name) for name in names}, names=["exposure"])

    def _by_site(self, table: Callable[[SiteFit], pd.DataFrame]) -> pd.DataFrame:
        if len(self.parts) == 1:
            return table(self.parts[0])
        return pd.concat({part.days.site: table(part) for part in self.parts}, names=["site"])

    def _rise(self, name: str, per: Per, spans: Array) -> list[Estimate]:
        step = self._step(name, per)
        base = step.get("start", 0.0)
        value = np.array([base + step["per"]])
        return [part.effect(name, value, base, spans) for part in self.parts]

    def _step(self, name: str, per: Per) -> dict[str, float]:
        """The columns that say which rise a row is about. On a line, its start is immaterial."""
        start = {"start": float(self.percentiles(name, 50))} if name in self.model.curves else {}
        return {"per": self._units(name, per), **start}

    def _units(self, name: str, per: Per) -> float:
        units = by_exposure("per", per, self.exposures).get(name, 1)
        if not isinstance(units, str):
            check_between("per", units, 0)
            return float(units)
        check_choice("per", units.lower(), ["iqr"])
        low, high = self.percentiles(name, [25, 75])
        if low == high:
            raise InputError(f"Both quartiles of {name!r} are {low:g}. Give `per` as a number.")
        return float(high - low)

    def _span(self, name: str, lags: Span) -> Array:
        fitted = self.model.lags[name]
        asked = fitted if lags is None else Lags.of(lags)
        if asked.first < fitted.first or asked.last > fitted.last:
            raise InputError(
                f"{name!r} was fitted at lags {fitted.span}, not {asked.span}. Choose among those."
            )
        return np.isin(fitted.days, asked.days)[None].astype(float)

    def _grid(self, name: str, at: Any, points: int) -> Array:
        check_whole("points", points, 2)
        asked = by_exposure("at", at, self.exposures).get(name)
        if asked is None:
            low, high = self.percentiles(name, [0, 100])
            return np.linspace(low, high, points)
        for value in np.ravel(asked).tolist() or [None]:
            check_between("at", value, -np.inf)
        return np.ravel(asked).astype(float)

    def _reference(self, name: str, reference: Reference, parts: Sequence[SiteFit] = ()) -> float:
        asked = by_exposure("reference", reference, self.exposures).get(name)
        if asked is None:
            return float(self.percentiles(name, 50))
        if not isinstance(asked, str):
            check_between("reference", asked, -np.inf)
            return float(asked)
        check_choice("reference", asked, ["minimum"])
        parts, steps = parts or self.parts, np.arange(1, 100)
        grid = np.median([np.percentile(part.values(name), steps) for part in parts], axis=0)
        span = self._span(name, None)
        risks = self._pooled([part.effect(name, grid, grid[49], span) for part in parts])
        return float(grid[risks.mean.argmin()])
