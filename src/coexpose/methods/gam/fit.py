"""The result of `cx.gam`: its effects, the checks of the model, and what the report shows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from coexpose.data.cohort import FlowStep
from coexpose.data.describe import Description
from coexpose.data.flow import flow_line
from coexpose.data.series import describe_days, period_line
from coexpose.errors import InputError, check_choice, check_whole
from coexpose.methods.gam import wording
from coexpose.methods.gam.checks import partial_autocorrelation
from coexpose.methods.gam.design import TREND, TREND_DFS, YEAR
from coexpose.methods.gam.effects import LagEffects, Per
from coexpose.methods.gam.estimation import fit_site
from coexpose.methods.gam.model import GamPrior
from coexpose.methods.gam.site import SiteFit
from coexpose.results.fit import Exhibit
from coexpose.results.labelled import COLUMNS, estimate_table
from coexpose.sampling.parallel import one_blas_thread
from coexpose.scales import Scale
from coexpose.storage.records import record

if TYPE_CHECKING:
    from coexpose.methods.gam.plots import GamPlots


@record("gam.Fit")
class GamFit(LagEffects):
    per: float  # of the summary and the report
    data_notes: tuple[str, ...]

    @classmethod
    def of(
        cls, parts: Sequence[SiteFit], per: float, seed: int, data_notes: tuple[str, ...]
    ) -> "GamFit":
        posterior = parts[0].posterior if len(parts) == 1 else None
        notes = (*wording.notes(parts), *wording.cautions(parts))
        return cls(per, data_notes, parts=tuple(parts), seed=seed, posterior=posterior, notes=notes)

    @property
    def method(self) -> str:
        return "gam"

    @property
    def title(self) -> str:
        kind = "Bayesian time-series" if self.model.inference == "bayes" else "Time-series"
        return f"{kind} model of {self.parts[0].days.outcome.name}"

    @property
    def ratio_name(self) -> str:
        return "relative risk"

    @property
    def n(self) -> int:
        return sum(part.n for part in self.parts)

    @property
    def cautions(self) -> list[str]:
        """The notes that were also warnings."""
        return wording.cautions(self.parts)

    @property
    def converged(self) -> bool:
        return all(part.posterior is None or part.posterior.converged for part in self.parts)

    @property
    def interrupted(self) -> bool:
        last = self.parts[-1].posterior
        return last is not None and last.ending == "interrupted"

    @property
    def status(self) -> str:
        if len(self.parts) == 1 or self.model.inference != "bayes":
            return super().status
        for part in self.parts:
            if not (own := self.site(part.days.site)).converged:
                return f"At {part.days.site}: {own.status}"
        return f"Converged: the chains of each of the {len(self.parts)} sites."

    def site(self, name: str) -> "GamFit":
        """One site's fit alone, with every table and plot."""
        parts = {part.days.site: part for part in self.parts}
        check_choice("site", str(name), parts)
        return self.of([parts[str(name)]], self.per, self.seed, self.data_notes)

    def diagnostics(self) -> pd.DataFrame:
        if len(self.parts) == 1:
            return super().diagnostics()
        return self._by_site(lambda part: self.site(part.days.site).diagnostics())

    def coefficients(self, *, level: float = 0.95) -> pd.DataFrame:
        """Of the exposures' bases and of the covariates that are not smooths."""

        def table(part: SiteFit) -> pd.DataFrame:
            return pd.concat(
                estimate_table(part.estimate(term.name), pd.Index(term.labels, name="term"), level)
                for term in part.terms[1:]
                if term.role != "smooth"
            )

        return self._by_site(table)

    def statistics(self) -> pd.DataFrame:
        """Days, effective degrees of freedom, dispersion, theta and deviance, by site."""
        rows = [(p.n, p.edf.sum(), p.dispersion, p.theta, p.deviance) for p in self.parts]
        index = pd.Index([part.days.site or "all" for part in self.parts], name="site")
        table = pd.DataFrame(rows, index, ["days", "edf", "dispersion", "theta", "deviance"])
        return table.dropna(axis="columns")

    def smoothness(self) -> pd.DataFrame:
        """Each smooth's basis size and edf, and the `p_value` of its being flat."""

        def table(part: SiteFit) -> pd.DataFrame:
            terms = [term for term in part.terms if term.role == "smooth"]
            rows = [
                (len(t.labels), part.edf[t.columns].sum(), part.p_values.get(t.name, np.nan))
                for t in terms
            ]
            index = pd.Index([term.name for term in terms], name="term")
            return pd.DataFrame(rows, index, ["df", "edf", "p_value"])

        return self._by_site(table)

    def smooths(
        self, term: str | None = None, *, at: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Each smooth's log relative risk against its own mean. The trend's values are years.

        Args:
            term: One smooth, as `smoothness()` names it. Left out, all of them.
            at: The values of that `term` to show. Left out, its whole range.
            level: The intervals' coverage.

        Returns:
            A row for each (term, value), under `site` if there are several.
        """
        names = [own.name for own in self.parts[0].terms if own.role == "smooth"]
        if not names:
            raise InputError("This fit has no smooth terms. Add a trend, or cx.Smooth covariates.")
        if term is not None or at is not None:
            check_choice("term", term, names)

        def curve(part: SiteFit, name: str) -> pd.DataFrame:
            seen, (origin, unit) = part.values(name), (1970, YEAR) if name == TREND else (0, 1)
            if at is not None:
                values = (np.ravel(at) - origin) * unit
            elif name == TREND:  # days that were analysed, so that no gap is extrapolated
                values = seen[:: max(1, len(seen) // (4 * len(part.term(name).labels) + 50))]
            else:
                values = np.linspace(seen.min(), seen.max())
            index = pd.Index(origin + values / unit, name="value")
            return estimate_table(part.smooth(name, values), index, level)

        wanted = names if term is None else [term]
        return self._by_site(lambda p: pd.concat({n: curve(p, n) for n in wanted}, names=["term"]))

    def series(self) -> pd.DataFrame:
        """Each day's `observed` and `fitted` count, and its Pearson `residual`."""

        def table(part: SiteFit) -> pd.DataFrame:
            fitted = np.full(len(part.used), np.nan)
            fitted[part.used] = part.fitted
            columns = {"observed": part.days.outcome.values, "fitted": fitted}
            index = pd.DatetimeIndex(part.days.dates, name="date")
            return pd.DataFrame(columns | {"residual": part.residuals()}, index)

        return self._by_site(table)

    def autocorrelation(self, longest: int = 28) -> pd.DataFrame:
        """The residuals' partial autocorrelation.

        Args:
            longest: The last lag, in days. It is cut to a quarter of the days analysed.

        Returns:
            By lag, under `site` if there are several: `partial`, and the 95% `limit` for
            independent residuals.
        """
        check_whole("longest", longest, 1)

        def table(part: SiteFit) -> pd.DataFrame:
            partial = partial_autocorrelation(
                part.days, part.residuals(), min(longest, part.n // 4)
            )
            index = pd.RangeIndex(1, len(partial) + 1, name="lag")
            return pd.DataFrame({"partial": partial, "limit": 1.96 / np.sqrt(part.n)}, index)

        return self._by_site(table)

    def sensitivity(
        self,
        per: Per = 1,
        trend_df: Sequence[float] = TREND_DFS,
        *,
        level: float = 0.95,
        scale: Scale = "link",
    ) -> pd.DataFrame:
        """The cumulative effects, refitted with unpenalised trends that are more or less flexible.

        A Bayesian model is refitted by REML, without its priors.

        Args:
            per: The rise in exposure: a number of units, "iqr", or a dict of those by exposure.
            trend_df: The trend's df a year, in each refit.
            level: The intervals' coverage.
            scale: "link" for log relative risks, "ratio" for relative risks, or "percent".

        Returns:
            A row for each (exposure, trend_df). It is blank where the series cannot support so many
            df.
        """
        tables = {}
        for df in np.ravel(trend_df).tolist():
            refit = self._refit(df)
            blank = pd.DataFrame(np.nan, pd.Index(self.exposures, name="exposure"), COLUMNS)
            tables[df] = blank if refit is None else refit.cumulative(per, level=level, scale=scale)
        return pd.concat(tables, names=["trend_df"]).swaplevel().loc[self.exposures]

    def _refit(self, df: float) -> "GamFit | None":
        if df not in self._refits:
            model = replace(self.model, trend_df=df, trend_k=None)
            if model.inference == "bayes":
                prior = GamPrior(random_walk=model.prior.random_walk)
                model = replace(model, inference="reml", family=model.likelihood, prior=prior)
            try:
                with one_blas_thread():
                    parts = [fit_site(part.days, model) for part in self.parts]
            except InputError:
                return None
            self._refits[df] = self.of(parts, self.per, self.seed, self.data_notes)
        return self._refits[df]

    @cached_property
    def _refits(self) -> dict[float, "GamFit"]:
        return {}

    @cached_property
    def _flow(self) -> list[FlowStep]:
        lost: Counter[str] = Counter()
        for part in self.parts:
            lost.update({step.reason: step.dropped for step in part.flow})
        steps, remaining = [], sum(len(part.used) for part in self.parts)
        for reason, dropped in lost.items():
            remaining -= dropped
            steps.append(FlowStep(reason, dropped, remaining))
        return steps

    def data_lines(self) -> list[str]:
        period = period_line([part.days for part in self.parts])
        return [period, flow_line(self._flow), *wording.term_lines(self.parts[0]), *self.data_notes]

    def describe(self) -> Description:
        sites, used = [part.days for part in self.parts], [part.used for part in self.parts]
        return describe_days(sites, used, self.data_lines(), self._flow)

    def methods_paragraph(self) -> str:
        return wording.paragraph(self.parts)

    def exhibits(self) -> list[Exhibit]:
        return [*wording.exhibits(self.parts, self.per), *self.chain_exhibits()]

    @property
    def plot(self) -> "GamPlots":
        from coexpose.methods.gam.plots import GamPlots

        return GamPlots(self)
