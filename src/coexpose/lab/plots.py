"""The figure of a simulation."""

import pandas as pd
from matplotlib.axes import Axes

from coexpose.figures.forest import forest, rows_size
from coexpose.figures.plots import Plots

_PANELS = {
    "rmse": "RMSE of the response",
    "coverage": "Coverage of 95% intervals",
    "tsr": "Active exposures selected",
    "fsr": "Inactive exposures selected",
    "tsr_int": "True products selected",
    "fsr_int": "False products selected",
}


class SimulationPlots(Plots):
    def table(self, ax: Axes | None = None) -> Axes:
        """A panel for each measure, a row for each method and a colour for each scenario."""
        table = self.fit.table()
        shown = [name for name in _PANELS if table[name].notna().any()] or ["rmse"]
        height = rows_size(self.fit.methods, len(self.fit.scenarios))[1]
        with self.canvas(ax, len(shown), size=(3.4, height - 0.3), columns=2) as panels:
            for panel, name in zip(panels, shown, strict=True):
                mean, reach = table[name], 1.96 * table[f"{name}_se"]
                ends = pd.DataFrame(
                    {"estimate": mean, "lower": mean - reach, "upper": mean + reach}
                )
                ends = ends.clip(0, None if name == "rmse" else 1)
                if mean.notna().any():
                    # Every scenario stays, so that its colour is the same in all panels.
                    ends = ends[mean.notna().groupby(level="method").transform("any")]
                forest(panel, ends, _PANELS[name], None)
                panel.set(xlim=(0, None) if name == "rmse" else (-0.03, 1.03))
                if name == "coverage":
                    panel.axvline(0.95, color="grey", linewidth=0.7, zorder=0.9)
        return panels[0]
