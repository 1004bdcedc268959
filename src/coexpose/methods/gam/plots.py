"""`fit.plot` for a time-series model. Arguments after `ax` are those of the table."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from coexpose.errors import check_choice
from coexpose.figures import style
from coexpose.figures.curves import curve
from coexpose.figures.forest import forest, rows_size
from coexpose.figures.heatmap import surface
from coexpose.figures.plots import Plots
from coexpose.methods.gam.design import TREND, TREND_DFS, YEAR
from coexpose.methods.gam.effects import Per, Reference, Span
from coexpose.methods.gam.wording import SITES_DRAWN

Scale = Literal["link", "ratio", "percent"]

_SCALES = {"link": "Log relative risk", "ratio": "Relative risk", "percent": "Percent change"}
_MOST_POINTS = 16  # more lags than this are drawn as a band


class GamPlots(Plots):
    def cumulative(
        self,
        ax: Axes | None = None,
        *,
        per: Per = 1,
        lags: Span = None,
        level: float = 0.95,
        scale: Scale = "link",
    ) -> Axes:
        table = self.fit.cumulative(per, lags, level=level, scale=scale)
        return self.forest(ax, table, _label(scale, level, per), scale)

    def lags(
        self, ax: Axes | None = None, *, per: Per = 1, level: float = 0.95, scale: Scale = "link"
    ) -> Axes:
        table = self.fit.lags(per, level=level, scale=scale)
        with self._by_exposure(ax, self.fit.exposures, _label(scale, level, per)) as panels:
            for panel, name in zip(panels, self.fit.exposures, strict=True):
                lags = self.fit.model.lags[name]
                smooth = lags.shape in ("polynomial", "spline") or len(lags.days) > _MOST_POINTS
                curve(panel, _rows(table, name), f"Lag of {name} (days)", scale, points=not smooth)
                _whole_numbers(panel)
        return panels[0]

    def curves(
        self, ax: Axes | None = None, *, level: float = 0.95, scale: Scale = "link", **options: Any
    ) -> Axes:
        table = self.fit.curves(level=level, scale=scale, **options)
        names = list(table.index.unique("exposure"))
        with self._by_exposure(ax, names, _label(scale, level)) as panels:
            for panel, name in zip(panels, names, strict=True):
                own = _rows(table, name)
                curve(panel, own, f"{name}, against {own['reference'].iloc[0]:.3g}", scale)
                for edge in self.fit.percentiles(name, [1, 99]):
                    label = "1st and 99th percentiles"
                    panel.axvline(edge, color=style.GREY, linewidth=0.7, linestyle=":", label=label)
        return panels[0]

    def surface(
        self,
        ax: Axes | None = None,
        *,
        exposure: str | None = None,
        reference: Reference = None,
        points: int = 40,
        scale: Scale = "link",
    ) -> Axes:
        name = self._one(exposure)
        table = self.fit.surface(name, reference=reference, points=points, scale=scale)
        label = f"{_SCALES[scale]}, against {table['reference'].iloc[0]:.3g}"
        with self.canvas(ax, size=(4.8, 3.4)) as (panel,):
            surface(panel, _rows(table, name).rename_axis([name, "Lag (days)"]), label, scale)
            panel.yaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        return panel

    def slices(
        self,
        ax: Axes | None = None,
        *,
        exposure: str | None = None,
        at: Sequence[float] | None = None,
        reference: Reference = None,
        level: float = 0.95,
        scale: Scale = "link",
    ) -> Axes:
        """The surface along the lags, at the values `at` or at the 1st and 99th percentiles."""
        name = self._one(exposure)
        values = self.fit.percentiles(name, [1, 99]) if at is None else at
        table = self.fit.surface(name, at=values, reference=reference, level=level, scale=scale)
        lines = _rows(table, name).rename(lambda value: f"{value:.3g}", level="value")
        label = f"{_label(scale, level)} against {table['reference'].iloc[0]:.3g}"
        with self.canvas(ax, ylabel=label) as (panel,):
            curve(panel, lines.rename_axis([name, None]), "Lag (days)", scale)
            _whole_numbers(panel)
        return panel

    def sites(
        self, ax: Axes | None = None, *, per: Per = 1, level: float = 0.95, scale: Scale = "link"
    ) -> Axes:
        own = self.fit.sites(per, level=level, scale=scale)
        pooled = self.fit.cumulative(per, level=level, scale=scale)
        pooled.index = pd.MultiIndex.from_product([pooled.index, ["All sites, pooled"]])
        table, names = pd.concat([own, pooled]), self.fit.exposures
        size = rows_size(table.index.get_level_values(1), panels=len(names))
        with self.canvas(ax, len(names), size=size, sharey=True) as panels:
            for panel, name in zip(panels, names, strict=True):
                forest(panel, _rows(table, name), _label(scale, level, per), scale)
                panel.axhline(len(self.fit.parts) - 0.5, color=style.GREY, linewidth=0.5)
                panel.set_title(style.wrap(name))
        return panels[0]

    def sensitivity(
        self,
        ax: Axes | None = None,
        *,
        per: Per = 1,
        trend_df: Sequence[float] = TREND_DFS,
        level: float = 0.95,
        scale: Scale = "link",
    ) -> Axes:
        table = self.fit.sensitivity(per, trend_df, level=level, scale=scale)
        own = self.fit.cumulative(per, scale=scale)
        with self._by_exposure(ax, self.fit.exposures, _label(scale, level, per)) as panels:
            for panel, name in zip(panels, self.fit.exposures, strict=True):
                curve(panel, _rows(table, name), "Df a year for the trend", scale, points=True)
                line = own["estimate"][name]
                panel.axhline(line, color=style.colour(1), linestyle="--", label="This fit")
                panel.set_title(style.wrap(name))
        return panels[0]

    def series(self, ax: Axes | None = None) -> Axes:
        """The counts with their fit, and below them each exposure. The fit breaks at gaps."""
        names, parts = self.fit.exposures, self.fit.parts[:SITES_DRAWN]
        layout = {"size": (style.PAGE_WIDTH, 1.7), "columns": 1, "sharex": True}
        with self.canvas(ax, 1 + len(names), **layout) as panels:
            for k, part in enumerate(parts):
                days, colour = part.days, style.colour(k)
                breaks = np.flatnonzero(np.diff(days.day) > 1) + 1
                when = np.insert(days.dates, breaks, days.dates[breaks])
                fitted = np.full(len(days.day), np.nan)
                fitted[part.used] = part.fitted
                thin: dict[str, Any] = {"color": colour, "linewidth": 0.4, "rasterized": True}
                for panel, own in zip(panels, [days.outcome, *days.exposures], strict=True):
                    panel.plot(days.dates, own.values, ".", markersize=1.2, alpha=0.6, **thin)
                    panel.set_ylabel(style.wrap(own.name, 20))
                thin |= {"color": colour if len(parts) > 1 else style.INK, "linewidth": 0.6}
                label = f"Fitted {days.site}".strip()
                panels[0].plot(when, np.insert(fitted, breaks, np.nan), label=label, **thin)
            _calendar(panels[-1])
        return panels[0]

    def smooths(
        self, ax: Axes | None = None, *, term: str | None = None, level: float = 0.95
    ) -> Axes:
        table = self._first_sites(self.fit.smooths(term, level=level))
        names = list(table.index.unique("term"))
        with self.canvas(ax, len(names), size=(3.5, 2.5), ylabel=_label("link", level)) as panels:
            for panel, name in zip(panels, names, strict=True):
                own = _rows(table, name, "term")
                if name == TREND:  # Matplotlib counts days from 1970
                    own = own.rename(lambda year: (year - 1970) * YEAR, level="value")
                curve(panel, own, "Date" if name == TREND else name)
                if name == TREND:
                    _calendar(panel)
        return panels[0]

    def autocorrelation(self, ax: Axes | None = None, *, longest: int = 28) -> Axes:
        table = self._first_sites(self.fit.autocorrelation(longest))
        with self.canvas(ax, size=(4.6, 2.6), ylabel="Partial autocorrelation") as (panel,):
            for k, (name, own) in enumerate(style.split(table).items()):
                colour, limit = style.colour(k), own["limit"].iloc[0]
                panel.vlines(own.index, 0, own["partial"], color=colour, linewidth=0.8)
                panel.plot(own["partial"], style.marker(k), color=colour, markersize=3, label=name)
                for height in (-limit, limit):
                    panel.axhline(height, color=colour, linewidth=0.7, linestyle=":")
            style.effect_axis(panel, "y", "link")
            panel.set_xlabel("Lag (days)")
            _whole_numbers(panel)
        return panel

    def coefficients(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        table = self._first_sites(self.fit.coefficients(level=level))
        return self.forest(ax, table, _label("link", level))

    def attributable(self, ax: Axes | None = None, **options: Any) -> Axes:
        table = self.fit.attributable(**options).swaplevel()
        return self.forest(ax, table, f"Attributable {self.fit.parts[0].days.outcome.name}")

    def minimum(self, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        table = self.fit.minimum(level=level)
        rows = table.swaplevel() if table.index.nlevels > 1 else table
        return self.forest(ax, rows, f"Minimum-risk exposure ({100 * level:g}% interval)", None)

    def _by_exposure(self, ax: Axes | None, names: Sequence[str], label: str) -> Any:
        size = (4.6, 3.2) if len(names) == 1 else (3.4, 2.6)
        return self.canvas(ax, len(names), size=size, ylabel=label)

    def _one(self, exposure: str | None) -> str:
        """Left out, the first exposure that has a curve."""
        name = exposure or next(iter(self.fit.model.curves or self.fit.exposures))
        check_choice("exposure", name, self.fit.exposures)
        return name

    def _first_sites(self, table: pd.DataFrame) -> pd.DataFrame:
        if len(self.fit.parts) == 1:
            return table
        return table[table.index.isin(table.index.unique("site")[:SITES_DRAWN], level="site")]


def _rows(table: pd.DataFrame, name: str, level: str = "exposure") -> pd.DataFrame:
    return pd.DataFrame(table.xs(name, level=level))


def _label(scale: Scale, level: float, per: Per | None = None) -> str:
    units = (
        " per IQR"
        if isinstance(per, str)
        else f" per {per:g}"
        if isinstance(per, int | float)
        else ""
    )
    return f"{_SCALES[scale]}{units} ({100 * level:g}% interval)"


def _whole_numbers(ax: Axes) -> None:
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))


def _calendar(ax: Axes) -> None:
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
