"""What every fitted model offers: status, diagnostics, a summary, plots and saving."""

import inspect
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from coexpose.errors import ConvergenceWarning, InputError, check_choice
from coexpose.results.tables import LINK_SCALES, Scale
from coexpose.sampling.diagnostics import RHAT_LIMIT, effective_size, rhat, varying_parameters
from coexpose.sampling.posterior import Posterior
from coexpose.storage.netcdf import write_record
from coexpose.summary import Summary

if TYPE_CHECKING:
    import xarray as xr

    from coexpose.data.describe import Description
    from coexpose.figures.plots import Plots

_ENDINGS = {
    "draws": "the draws asked for were too few. Leave `draws` out to run until convergence",
    "max_draws": "the chains still disagreed at the cap on draws. See the diagnostics, and try "
    "a longer `warmup`, more `draws` or a simpler model",
    "max_time": "`max_time` ran out. Allow more time",
    "interrupted": "the run was interrupted. Run it again, or resume from its checkpoint",
}


@dataclass(frozen=True)
class Exhibit:
    """A table, a figure or both in the report: `fit.<name>(...)` and `fit.plot.<name>(...)`.

    An exhibit never holds an individual's row.
    """

    name: str
    title: str
    caption: str
    table: bool = True
    figure: bool = True
    in_summary: bool = False
    arguments: Mapping[str, Any] = field(default_factory=dict)
    folded: bool = False  # the report shows the table only when it is opened

    def takes_scale(self, owner: object) -> bool:
        """Whether a reader's choice of scale applies to a fit's table, or its plots' figure."""
        parameters = inspect.signature(getattr(owner, self.name)).parameters
        return "scale" in parameters and "scale" not in self.arguments

    def of(self, owner: object, scale: Scale = "link") -> Any:
        """A fit's table, or its plots' figure."""
        chosen = {"scale": scale} if scale != "link" and self.takes_scale(owner) else {}
        return getattr(owner, self.name)(**self.arguments, **chosen)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(ABC):
    """A fitted model. Each method's subclass is a `record`."""

    posterior: Posterior | None = None  # of a sampler
    notes: tuple[str, ...] = ()  # what a reader of the results must know

    @property
    @abstractmethod
    def method(self) -> str:
        """The name of the function that fitted it, such as "bkmr"."""

    @property
    @abstractmethod
    def title(self) -> str:
        """The model's name, for headings."""

    @property
    @abstractmethod
    def n(self) -> int:
        """How many rows were analysed."""

    @abstractmethod
    def describe(self) -> "Description":
        """Tables of the data that were analysed."""

    @abstractmethod
    def data_lines(self) -> list[str]:
        """Sentences on the data: the outcome, who was dropped and why, what was inferred."""

    @abstractmethod
    def methods_paragraph(self) -> str:
        """The model as it was fitted, in words for a paper."""

    @abstractmethod
    def exhibits(self) -> list[Exhibit]:
        """What the report shows, in order."""

    @property
    def converged(self) -> bool:
        return self.posterior is None or self.posterior.converged

    @property
    def interrupted(self) -> bool:
        return self.posterior is not None and self.posterior.ending == "interrupted"

    @property
    def status(self) -> str:
        """One sentence on convergence."""
        if self.posterior is None:
            return "Converged." if self.converged else "NOT CONVERGED: see the notes."
        chains, draws = self.posterior.shape
        run = f"{chains} chains of {draws:,} draws (seed {self.posterior.seed})"
        if self.converged:
            return (
                f"Converged: {run}, with R-hat at most {RHAT_LIMIT} and a bulk effective sample "
                f"size of at least {self.posterior.ess:g} for every parameter."
            )
        reason = _ENDINGS.get(self.posterior.ending, "see the notes")
        return f"NOT CONVERGED after {run}: {reason}."

    def alerts(self) -> list[str]:
        """What a reader must see before anything else."""
        return [] if self.converged else [self.status]

    def findings(self) -> list[str]:
        """Headlines of its own, for the top of a report."""
        return []

    def members(self) -> "list[tuple[str, Fit]]":
        """Fits inside this one that get sections of their own, each with a label or ""."""
        return []

    def warn_unless_converged(self) -> Self:
        """A method's last step before it returns the fit."""
        if not self.converged:
            warnings.warn(f"{self.title}: {self.status}", ConvergenceWarning, stacklevel=3)
        return self

    def diagnostics(self) -> pd.DataFrame:
        """`ess_bulk`, `ess_tail` and `rhat` of every sampled parameter that varies."""
        return self._chain_diagnostics.copy()

    @cached_property
    def _chain_diagnostics(self) -> pd.DataFrame:
        posterior = self.posterior
        traces = {} if posterior is None else varying_parameters(posterior.draws, posterior.labels)
        return pd.DataFrame(
            [(effective_size(t), effective_size(t, "tail"), rhat(t)) for t in traces.values()],
            index=pd.Index(list(traces), name="parameter"),
            columns=["ess_bulk", "ess_tail", "rhat"],
        )

    def chain_exhibits(self) -> list[Exhibit]:
        """The last exhibit of a sampler's report; none for other fits."""
        caption = (
            "Traces of the slowest parameters. Chains that overlap without drifting agree; "
            f"R-hat should be at most {RHAT_LIMIT}."
        )
        return [] if self.posterior is None else [Exhibit("diagnostics", "Convergence", caption)]

    def summary(self, *, scale: Scale = "link") -> Summary:
        """The data used, convergence and the main tables: as ratios, say, if the fit has them."""
        check_choice("scale", scale, LINK_SCALES)
        scale = scale if getattr(self, "ratio_name", None) else "link"
        tables = {e.title: e.of(self, scale) for e in self.exhibits() if e.in_summary}
        return Summary.of(self.title, self.summary_lines(scale), tables)

    def summary_lines(self, scale: Scale) -> list[str]:
        shown = {"ratio": ["Effects are ratios."], "percent": ["Effects are percent changes."]}
        return [*self.data_lines(), self.status, *self.notes, *shown.get(str(scale), [])]

    @property
    def plot(self) -> "Plots":
        """A figure for each table: `fit.plot.<table name>(ax=None)`."""
        from coexpose.figures.plots import Plots

        return Plots(self)

    def to_arviz(self) -> "xr.DataTree":
        """The draws as ArviZ's data tree, in the group `posterior`."""
        import xarray as xr

        if self.posterior is None:
            raise InputError(f"{self.title} has no chains to export. Use its tables instead.")
        chains, draws = self.posterior.shape
        coordinates: dict[str, Any] = {"chain": range(chains), "draw": range(draws)}
        variables: dict[str, Any] = {}
        for name, parts in self.posterior.labels.items():
            values = self.posterior.draws[name].reshape(chains, draws, -1)
            if parts:
                coordinates[f"{name}_dim"] = list(parts)
                variables[name] = (("chain", "draw", f"{name}_dim"), values)
            elif values.size:
                variables[name] = (("chain", "draw"), values[:, :, 0])
        return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coordinates)})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `cx.load`. It holds the analysed rows, so only its owner can read it."""
        write_record(path, self, "fit")

    def __repr__(self) -> str:
        return f"<{self.title}, n = {self.n:,}{'' if self.converged else ', NOT CONVERGED'}>"
