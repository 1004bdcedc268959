"""How a column's earlier days enter a model of daily counts."""

import math
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np

from coexpose.arrays import Array
from coexpose.errors import InputError, check_between, check_choice, check_whole
from coexpose.numerics.splines import Basis, b_spline, natural_knots, natural_spline
from coexpose.storage.records import record

Shape = Literal["unconstrained", "average", "strata", "polynomial", "spline"]
LONGEST_LAG = 365


@record("Lags")
class Lags:
    """A range of lags, and the shape of the effect across them.

    Args:
        first: The first lag, in days. 0 is the same day.
        last: The last lag, which is included. At most 365.
        shape: "unconstrained" gives each lag its own effect, and "average" uses the moving average.
            "strata", "polynomial" and "spline" each need one of the arguments below.
        breaks: For "strata": the lags at which a new stratum starts.
        degree: For "polynomial": its degree in the lag.
        df: For "spline": its number of coefficients. It is natural cubic, with knots spaced evenly
            in the logarithm of the lag.

    Example:
        >>> series = cx.Series(cx.demo_series(), "date", "deaths", "pm25")
        >>> table = cx.gam(series, cx.Lags(0, 7, "strata", breaks=(1, 4))).lags(per=10)
    """

    first: int
    last: int
    shape: Shape = "unconstrained"
    breaks: tuple[int, ...] = ()
    degree: int | None = None
    df: int | None = None

    def __post_init__(self) -> None:
        check_whole("the first lag", self.first, 0)
        check_whole("the last lag", self.last, self.first)
        check_between("the last lag", self.last, -1, LONGEST_LAG + 1)
        check_choice("shape", self.shape, get_args(Shape))
        object.__setattr__(self, "breaks", tuple(np.atleast_1d(self.breaks).tolist()))
        options = {"strata": "breaks", "polynomial": "degree", "spline": "df"}
        for shape, option in options.items():
            if (self.shape == shape) == (getattr(self, option) in (None, ())):
                raise InputError(
                    f"Lags of shape {shape!r}, and no others, take `{option}`; these are "
                    f"{self.shape!r}. Give both or neither."
                )
        for before, start in zip((self.first, *self.breaks), self.breaks, strict=False):
            check_whole("breaks", start, before + 1)
            check_between("breaks", start, before, self.last + 1)
        if self.degree is not None:
            check_whole("degree", self.degree, 0)
        if self.df is not None:
            check_whole("df", self.df, 2)
        if (size := self.df or (self.degree or 0) + 1) > len(self.days):
            raise InputError(
                f"A {self.shape} of {size} coefficients cannot be estimated from lags {self.span}. "
                "Use a longer range, or unconstrained lags."
            )

    @classmethod
    def of(cls, lags: Any, shape: Shape = "unconstrained") -> "Lags":
        """From one lag, or from (first, last), which gets `shape`."""
        match lags:
            case Lags():
                return lags
            case Integral():
                return cls(lags, lags)  # type: ignore[arg-type]
            case [first, last]:
                return cls(first, last, "unconstrained" if first == last else shape)
        raise InputError(
            f"lags={lags!r} cannot be used. Give one lag, (first, last) such as (0, 7), or cx.Lags."
        )

    @property
    def days(self) -> Array:
        return np.arange(self.first, self.last + 1)

    @property
    def span(self) -> str:
        return _span(self.first, self.last)

    @property
    def labels(self) -> list[str]:
        """Of the columns of `basis`."""
        if self.shape == "unconstrained":
            return [f"lag {day}" for day in self.days]
        if self.shape in ("average", "strata"):
            starts, ends = (self.first, *self.breaks), (*self.breaks, self.last + 1)
            return [f"lag {_span(a, b - 1)}" for a, b in zip(starts, ends, strict=True)]
        return [f"lag {self.shape} {k + 1}" for k in range(self.basis().shape[1])]

    @property
    def words(self) -> str:
        if self.first == self.last:
            return f"lag {self.first}"
        shape = {
            "unconstrained": "unconstrained",
            "average": "moving average",
            "strata": f"in strata {', '.join(label[4:] for label in self.labels)}",
            "polynomial": f"a polynomial of degree {self.degree}",
            "spline": f"a natural spline of {self.df} df with log-spaced knots",
        }
        return f"lags {self.span} ({shape[self.shape]})"

    def basis(self) -> Array:
        """(lags, K): the effect at each lag is this times K coefficients."""
        days = self.days
        if self.shape == "average":
            return np.full((len(days), 1), 1 / len(days))
        if self.shape == "strata":
            return np.eye(len(self.breaks) + 1)[np.searchsorted(self.breaks, days, side="right")]
        if self.degree is not None:
            return np.polynomial.legendre.legvander(np.linspace(-1, 1, len(days)), self.degree)
        if self.df is not None:
            gap = (1 + math.log(self.last - self.first)) / (self.df - 1)
            inner = self.first + np.exp(gap * np.arange(1, self.df - 1) - 1)
            return natural_spline([self.first, *inner, self.last], intercept=True)(days)
        return np.eye(len(days))

    def cross_basis(self, windows: Array, basis: Basis | None) -> Array:
        """(n, V K) design columns from each day's (n, lags) earlier values; lags run fastest."""
        if self.shape == "average":
            means = windows.mean(axis=1)
            return means[:, None] if basis is None else basis(means)
        if basis is None:
            return np.asarray(windows @ self.basis())
        # A value recurs at every lag, so each distinct one is expanded once.
        distinct, places = np.unique(windows, return_inverse=True)
        expanded = basis(distinct)[places.reshape(windows.shape)]
        return np.asarray(expanded.transpose(0, 2, 1) @ self.basis()).reshape(len(windows), -1)


@record("Curve")
class Curve:
    """A non-linear exposure-response curve in a series: by default, a natural cubic spline.

    Args:
        df: Its degrees of freedom, with knots at evenly spaced quantiles.
        percentiles: Where the interior knots lie, such as (10, 75, 90). Give this or `df`.
        degree: Use a plain B-spline of this degree instead.

    Example:
        >>> series = cx.Series(cx.demo_series(), "date", "deaths", "temperature")
        >>> table = cx.gam(series, lags=1, curves=cx.Curve(df=4)).curves()
    """

    df: int | None = None
    percentiles: tuple[float, ...] = ()
    degree: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "percentiles", tuple(np.atleast_1d(self.percentiles).tolist()))
        if (self.df is None) != bool(self.percentiles):
            raise InputError(
                "A curve takes `df` or `percentiles`, such as (10, 75, 90). Give one of the two."
            )
        if self.degree is not None:
            check_whole("degree", self.degree, 1)
        if self.df is not None:
            check_whole("df", self.df, self.degree or 1)
        for before, percentile in zip((0, *self.percentiles), self.percentiles, strict=False):
            check_between("percentiles", percentile, before, 100)

    @property
    def words(self) -> str:
        kind = "natural cubic spline" if self.degree is None else f"degree-{self.degree} B-spline"
        knots = ", ".join(f"{percentile:g}" for percentile in self.percentiles)
        return f"a {kind} " + (
            f"with knots at percentiles {knots}" if knots else f"of {self.df} df"
        )

    def basis(self, name: str, values: Array) -> Basis:
        """With knots from the observed `values` of the column `name`."""
        if self.df is None:
            knots = np.percentile(values, [0, *self.percentiles, 100])
        else:
            knots = natural_knots(values, self.df - (self.degree or 1) + 1)
        distinct = len(np.unique(values))
        if np.any(np.diff(knots) <= 0) or distinct < len(knots) + (self.degree or 1) - 1:
            raise InputError(
                f"{name!r} has too many ties ({distinct:,} distinct values) for {self.words}. "
                "Use fewer knots, or a straight line."
            )
        return natural_spline(knots) if self.degree is None else b_spline(knots, self.degree)


@record("Lagged")
class Lagged:
    """A covariate of a `Series`, on earlier days.

    Args:
        term: A name or a pattern, or a `Category`, `Numeric`, `Spline` or `Smooth`.
        lags: One lag; (first, last) for the moving average over those days; or a `Lags`. A category
            takes only one lag, and a `Smooth` one lag or a moving average.

    Example:
        >>> earlier = cx.Lagged(cx.Smooth("temperature"), (1, 3))
        >>> series = cx.Series(cx.demo_series(), "date", "deaths", "pm25", [earlier])
    """

    term: Any
    lags: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "lags", Lags.of(self.lags, "average"))


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"
