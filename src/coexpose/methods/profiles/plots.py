"""The figures of profile regression and of excess-hazard regression."""

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from coexpose.figures import style
from coexpose.figures.forest import name_rows, rows_size
from coexpose.figures.plots import MixturePlots

MOST_PANELS = 24


def _intervals(ax: Axes, table: pd.DataFrame, line: float, name: str) -> None:
    """A row for each cluster, marked by whether its interval is clear of the `line`."""
    rows, above, below = np.arange(len(table)), table["lower"] > line, table["upper"] < line
    for shown, colour, marker, label in (
        (above, style.colour(1), ">", f"Above {name}"),
        (below, style.colour(0), "<", f"Below {name}"),
        (~above & ~below, style.GREY, "o", "Neither"),
    ):
        if shown.any():
            part, y = table[shown], rows[shown]
            ax.hlines(y, part["lower"], part["upper"], color=colour, linewidth=1.2)
            ax.plot(part["estimate"], y, marker, color=colour, label=label)
    ax.axvline(line, color=style.GREY, linewidth=0.7, linestyle=":", zorder=0.9)


class ProfilesPlots(MixturePlots):
    def risks(self, ax: Axes | None = None, *, level: float = 0.95, smallest: int = 1) -> Axes:
        """Each cluster's risk, against the cohort's average or, for an excess hazard, zero."""
        everyone = self.fit.risks(level=level)
        line = 0 if self.fit.pieces else np.average(everyone["estimate"], weights=everyone["size"])
        table = self.fit.risks(level=level, smallest=smallest)
        name = "the unexposed" if self.fit.pieces else "the average"
        return self._by_cluster(ax, table, line, name, f"{self.fit.risk_label}", level)

    def clusters(self, ax: Axes | None = None, *, level: float = 0.95, smallest: int = 1) -> Axes:
        everyone = self.fit.clusters(level=level)
        line = np.average(everyone["estimate"], weights=everyone["size"])
        table = self.fit.clusters(level=level, smallest=smallest)
        label = f"Linear predictor for {self.fit.cohort.outcome.name}"
        return self._by_cluster(ax, table, line, "the average", label, level)

    def _by_cluster(
        self, ax: Axes | None, table: pd.DataFrame, line: float, name: str, label: str, level: float
    ) -> Axes:
        names: list[object] = []
        for cluster, row in table.iterrows():
            events = f", {row['events']:,.0f} events" if "events" in row else ""
            names.append(f"{cluster or 'Unexposed'} (n = {row['size']:,.0f}{events})")
        with self.canvas(ax, size=rows_size(names, 2)) as (panel,):
            _intervals(panel, table, line, name)
            name_rows(panel, names)
            panel.set_xlabel(style.wrap(f"{label} ({100 * level:g}% interval)", 48))
            panel.set_ylabel("Cluster")
        return panel

    def profiles(self, ax: Axes | None = None, *, level: float = 0.95, smallest: int = 1) -> Axes:
        """A panel for each mean and probability, of the leading exposures if they are many."""
        table = self.fit.profiles(level=level, smallest=smallest)
        parts = {
            key: part for key, part in table.groupby(level=[0, 1], sort=False) if key[1] != "sd"
        }
        importance = self.fit.importance()["importance"].to_dict()
        leading = set(sorted(parts, key=lambda key: -importance[key[0]])[:MOST_PANELS])
        parts = {key: part for key, part in parts.items() if key in leading}
        clusters = list(table.index.get_level_values("cluster").unique())
        size = (1.75, 0.75 + 0.14 * max(len(clusters), 3))
        with self.canvas(
            ax, max(len(parts), 1), size=size, sharey=True, ylabel="Cluster"
        ) as panels:
            for panel, ((name, quantity), part) in zip(panels, parts.items(), strict=False):
                _intervals(panel, part, part["overall"].iloc[0], "the average")
                panel.set_title(style.wrap(f"{name}: {quantity}", 24))
                if quantity == "median" and (part["lower"] > 0).all():
                    style.log_axis(panel, "x")
                else:
                    panel.xaxis.set_major_locator(ticker.MaxNLocator(4))
            name_rows(panels[0], clusters)
        return panels[0]

    def cluster_counts(self, ax: Axes | None = None) -> Axes:
        table = self.fit.cluster_counts()
        with self.canvas(ax, size=(4.0, 2.2), ylabel="Posterior probability") as (panel,):
            panel.bar(table.index, table["probability"], color=style.colour(0))
            panel.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
            panel.set_xlabel("Occupied clusters")
        return panel


class ExcessHazardPlots(MixturePlots):
    def excess(self, ax: Axes | None = None, *, per: float | str = 1, level: float = 0.95) -> Axes:
        unit = "SD" if per == "sd" else "unit" if per == 1 else f"{per:g} units"
        label = f"Excess hazard ratio per {unit} ({100 * level:g}% interval)"
        return self.forest(ax, self.fit.excess(per=per, level=level), label)
