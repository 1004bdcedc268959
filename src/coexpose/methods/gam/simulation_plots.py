"""The figure of a simulation study."""

from matplotlib.axes import Axes

from coexpose.figures import style
from coexpose.figures.plots import Plots

_PANELS = {
    "bias": ("Bias", 0.0),
    "sd": ("SD of the estimates", 0.0),
    "coverage": ("Coverage", 0.95),
}


class SeriesSimulationPlots(Plots):
    def table(self, ax: Axes | None = None) -> Axes:
        """Along the factor with the most values, with a line for each setting of the others."""
        table = self.fit.table()
        names = sorted(map(str, table.index.names), key=lambda name: len(table.index.unique(name)))
        lines = style.split(table.reorder_levels(names) if names[1:] else table)
        with self.canvas(ax, len(_PANELS), size=(2.35, 2.4)) as panels:
            for panel, (column, (title, ideal)) in zip(panels, _PANELS.items(), strict=True):
                for k, (label, own) in enumerate(lines.items()):
                    line, look = own[column].sort_index(), f"{style.marker(k)}-"
                    panel.plot(line, look, color=style.colour(k), ms=2.5, lw=1, label=label)
                panel.axhline(ideal, color=style.GREY, linewidth=0.7)
                panel.set(title=title, xlabel=names[-1])
        return panels[0]
