"""The plots of several methods, and of several outcomes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from coexpose.composite.effects import TOGETHER
from coexpose.composite.subgroup_plots import each_alone
from coexpose.figures import style
from coexpose.figures.curves import curve
from coexpose.figures.forest import forest, name_rows, rows_size
from coexpose.figures.plots import Plots
from coexpose.results.tables import Scale, is_additive

if TYPE_CHECKING:
    from coexpose.composite.comparison import Comparison  # noqa: F401
    from coexpose.composite.outcomes import OutcomesFit  # noqa: F401

MOST_PANELS = 12


def picks(plots: Plots[Any], ax: Axes | None, table: pd.DataFrame, across: str) -> Axes:
    """Exposures down and the level `across` along, with a panel for each other part."""
    last = table.index.nlevels - 1
    place = list(table.index.names).index(across)
    order = [*(k for k in range(last) if k != place), place, last]
    parts = style.split(table.reorder_levels(order), keep=2)
    columns, rows = (table.index.get_level_values(k).unique() for k in (place, last))
    letters, slanted = (min(36, max(len(str(name)) for name in names)) for names in (rows, columns))
    width = 0.6 + 0.4 * max(len(columns), 3) + 0.065 * letters / min(len(parts), 2)
    size = (width, 0.7 + 0.05 * slanted + 0.27 * max(len(rows), 3))
    with plots.canvas(ax, len(parts), size=size, sharey=True) as panels:
        for panel, (title, part) in zip(panels, parts.items(), strict=True):
            x = columns.get_indexer(part.index.get_level_values(0))
            y = rows.get_indexer(part.index.get_level_values(1))
            area = 10 + 130 * np.nan_to_num(part["importance"].to_numpy(float))
            chosen = part["selected"].to_numpy(bool)
            for shown, face, edge, name in (
                (chosen, style.colour(0), style.colour(0), "Selected"),
                (~chosen, "white", style.GREY, "Not selected"),
            ):
                panel.scatter(x[shown], y[shown], area[shown], face, edgecolors=edge, zorder=3)
                panel.plot([], [], "o", color=edge, markerfacecolor=face, markersize=7, label=name)
            name_rows(panel, list(rows))
            style.name_ticks(panel.xaxis, columns, rotation=45, ha="right", rotation_mode="anchor")
            panel.set_xlim(-0.5, len(columns) - 0.5)
            panel.grid(color=style.PALE, linewidth=0.6)
            panel.spines[:].set(visible=True, color=style.GREY)
            panel.set_title(style.wrap(title, int(13 * width)))
    return panels[0]


class ComparisonPlots(Plots["Comparison"]):
    def effect_label(self, scale: Scale = "link", level: float | None = None) -> str:
        return self.fit.typical.plot.effect_label(scale, level)

    def importance(self, ax: Axes | None = None) -> Axes:
        """Which exposures each method picks."""
        return picks(self, ax, self.fit.importance(), "method")

    def overall(
        self,
        ax: Axes | None = None,
        *,
        group: str | None = None,
        level: float = 0.95,
        scale: Scale = "link",
    ) -> Axes:
        """A panel for each method, on one vertical scale."""
        table = self.fit.overall(group, level=level, scale=scale)
        methods, label = table.index.get_level_values(0).unique(), self.effect_label(scale, level)
        size = (1.75, 2.0) if len(methods) > 3 else (2.3, 2.6)
        with self.canvas(ax, len(methods), size=size, sharey=True, ylabel=label) as panels:
            for panel, method in zip(panels, methods, strict=True):
                curve(panel, table.xs(method), "Quantile of all exposures", scale)  # type: ignore[arg-type]
                panel.set_title(method)
        return panels[0]

    def effects(
        self, ax: Axes | None = None, *, level: float = 0.95, scale: Scale = "link"
    ) -> Axes:
        """The mixture, and the exposures that are most often selected."""
        label = f"{self.effect_label(scale, level)}, 75th against 25th percentile"
        return self._by_exposure(ax, self.fit.effects(level=level, scale=scale), label, scale)

    def modification(
        self, ax: Axes | None = None, *, level: float = 0.95, scale: Scale = "link"
    ) -> Axes:
        table, first = self.fit.modification(level=level, scale=scale), self.fit.first
        against = "minus" if is_additive(scale) else "relative to"
        label = f"Effect, {against} that where {first.modifier} is {next(iter(first.fits))}"
        return self._by_exposure(ax, table, f"{label} ({100 * level:g}% interval)", scale)

    def _by_exposure(self, ax: Axes | None, table: pd.DataFrame, label: str, scale: Scale) -> Axes:
        votes = self.fit.importance()["selected"].astype(int).groupby("exposure", sort=False).sum()
        kept = {TOGETHER, *votes.nlargest(MOST_PANELS - 1).index}
        names = [name for name in table.index.get_level_values(-1).unique() if name in kept]
        parts = {}
        for name in names:
            own = table[table.index.get_level_values(-1) == name].droplevel(-1)
            if (levels := own.index.nlevels) > 1:
                own = own.reorder_levels([*range(1, levels), 0])
            parts[name] = own
        height = rows_size(self.fit.common, len(style.split(parts[names[0]])))[1]
        with self.canvas(ax, len(names), size=(2.3, height), sharey=True) as panels:
            for k, (panel, (name, part)) in enumerate(zip(panels, parts.items(), strict=True)):
                forest(panel, part, style.wrap(label, 30) * (k == len(names) - 1), scale)
                panel.set_xlabel(style.wrap(label, 30) * (k == len(names) - 1))
                panel.set_title(style.wrap(name, 26))
        return panels[0]

    def scores(self, ax: Axes | None = None) -> Axes:
        """How far each is behind the best, within two standard errors, and the stacking weights."""
        table = self.fit.scores()
        behind, reach = table["behind"], 2 * table["se"]
        gaps = pd.DataFrame({"estimate": behind, "lower": behind - reach, "upper": behind + reach})
        with self.canvas(ax, 2, size=(3.2, rows_size(table.index)[1]), sharey=True) as panels:
            forest(panels[0], gaps, "Held-out deviance, above the best method's")
            panels[1].barh(range(len(table)), table["weight"].fillna(0), 0.62)
            panels[1].set(xlim=(0, 1), xlabel="Weight in the stack")
            name_rows(panels[1], list(table.index))
        return panels[0]


class OutcomesPlots(Plots["OutcomesFit"]):
    """Outcomes have their own units, so each of the method's plots is drawn for each in turn."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "fit":
            raise AttributeError(name)
        return each_alone(self, self.fit.fits, name)

    def diagnostics(self, ax: Axes | None = None, **options: Any) -> Axes:
        return each_alone(self, self.fit.fits, "diagnostics")(ax=ax, **options)

    def importance(self, ax: Axes | None = None) -> Axes:
        """Which exposures are selected for each outcome."""
        table = self.fit.importance()
        return picks(self, ax, table, "method" if "method" in table.index.names else "outcome")

    def discoveries(
        self, ax: Axes | None = None, *, level: float = 0.95, scale: Scale = "link"
    ) -> Axes:
        """A panel for each outcome; past twelve, for those with the strongest evidence."""
        table = self.fit.discoveries(level=level, scale=scale)
        least = table["p_value"].groupby("outcome", sort=False).min().fillna(1)
        shown = least.nsmallest(MOST_PANELS).index
        fits: Mapping[str, Any] = {k: fit for k, fit in self.fit.fits.items() if k in shown}
        parts: dict[str, Any] = {name: table.xs(name) for name in fits}
        series = max(len(style.split(part)) for part in parts.values())
        size = rows_size(table.index.get_level_values(-1), series, len(fits))
        with self.canvas(ax, len(fits), size=size, sharey=True) as panels:
            for panel, (name, fit) in zip(panels, fits.items(), strict=True):
                forest(panel, parts[name], fit.plot.effect_label(scale, level), scale)
                panel.set_title(style.wrap(name))
        return panels[0]
