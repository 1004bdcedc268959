"""The fits of the imputed copies, pooled into one."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.data.describe import Description, data_lines, describe
from coexpose.errors import InputError, check_whole
from coexpose.imputation import rules
from coexpose.imputation.copies import UNSETTLED, incomplete
from coexpose.imputation.diagnostics import within_copies
from coexpose.imputation.tables import pool_importance, pool_tables, stacked
from coexpose.numerics.estimates import Estimate
from coexpose.results.checks import across, checks_table
from coexpose.results.contrasts import Contrasts
from coexpose.results.fit import Exhibit
from coexpose.results.mixture import MixtureFit
from coexpose.results.tables import Scale, remark
from coexpose.sampling.diagnostics import RHAT_LIMIT
from coexpose.storage.records import record
from coexpose.wording import listed

if TYPE_CHECKING:
    from coexpose.figures.plots import MixturePlots


def _from_response(name: str) -> Any:
    """An effect table from the pooled response, unless the method makes that table its own way."""
    ordinary = getattr(MixtureFit, name)

    @wraps(ordinary)
    def table(self: "ImputedFit", *arguments: Any, **options: Any) -> Any:
        if getattr(type(self.copies[0]), name) is ordinary:
            return ordinary(self, *arguments, **options)
        return self._pooled(name)(*arguments, **options)

    return table


def _from_first(name: str) -> Any:
    return property(lambda self: getattr(self.copies[0], name))


@record("ImputedFit")
class ImputedFit(MixtureFit):
    """It has every table and plot of the method that was fitted to each of its `copies`.

    `cohort` is a typical completed one. In `posterior` each copy stands as one chain.
    """

    copies: tuple[MixtureFit, ...]
    observed: Cohort  # with its non-detects and blanks
    supplied: bool  # the copies are the user's
    settled: bool  # the imputer's own chain mixed
    seed: int
    # Fits in formats 1 and 2 keep the numbers that they gave, under simpler rules for pooling.
    plain_tables: bool = False

    method, title, parts = _from_first("method"), _from_first("title"), _from_first("parts")
    ratio_name, effect_label = _from_first("ratio_name"), _from_first("effect_label")
    outcome_link = _from_first("outcome_link")
    overall, single = _from_response("overall"), _from_response("single")
    interactions, curves = _from_response("interactions"), _from_response("curves")
    surface, contrast = _from_response("surface"), _from_response("contrast")
    _predict_new = _from_response("predict")

    @property
    def n(self) -> int:
        return self.observed.n

    @property
    def plot(self) -> "MixturePlots":
        return type(self.copies[0].plot)(self)

    def response(self, z: Array, x: Array | None = None, part: int = 0) -> Estimate:
        return rules.pool([copy.response(z, x, part) for copy in self.copies])

    def effect(self, asked: Contrasts, part: int, scale: Scale) -> Estimate:
        if all(copy.follows_response(asked) for copy in self.copies):
            return super().effect(asked, part, scale)
        return rules.pool([copy.effect(asked, part, scale) for copy in self.copies])

    def annotated(self, table: pd.DataFrame, asked: Contrasts) -> pd.DataFrame:
        for copy in self.copies:
            table = copy.annotated(table, asked)
        return table

    def table(
        self, estimate: Estimate, index: pd.Index, level: float, scale: Scale
    ) -> pd.DataFrame:
        table = super().table(estimate, index, level, scale)
        if isinstance(estimate, rules.PooledCorrected):
            shown, plain = estimate.interval(level), estimate.as_normal().interval(level)
            widened = (shown.lower < plain.lower) | (shown.upper > plain.upper)
            remark(table, widened, "widened to hold the pseudo-posterior's interval")
        return table

    def predict(self, rows: Any = None, **options: Any) -> pd.DataFrame:
        """As for any fit. At the analysed rows, each copy has its own imputed values."""
        return (
            self._pooled("predict")(**options)
            if rows is None
            else self._predict_new(rows, **options)
        )

    def coefficients(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        return self._pooled("coefficients")(level=level, scale=scale)

    def importance(self) -> pd.DataFrame:
        return self._importance.copy()

    def checks(self) -> pd.DataFrame:
        """Each copy makes its own checks. The `p_value` is their median."""
        return checks_table(across([copy.assumptions for copy in self.copies], "imputed copies"))

    @cached_property
    def _importance(self) -> pd.DataFrame:
        tables = [copy.importance() for copy in self._aligned]
        return pool_importance(tables, self.copies[0].coefficients(), self.coefficients())

    @cached_property
    def _aligned(self) -> list[MixtureFit]:
        first, *rest = self.copies
        return [first, *(copy.aligned(first) for copy in rest)]

    def _pooled(self, name: str) -> Callable[..., Any]:
        plain = self.plain_tables
        if not plain and (joined := self.copies[0].joined(self.copies[1:], name)) is not None:
            return getattr(joined, name)
        own = getattr(self.copies[0], name)

        @wraps(own)
        def table(*arguments: Any, **options: Any) -> Any:
            asked = inspect.signature(own).bind(*arguments, **options)
            asked.apply_defaults()
            # The most probable rows are those of the pooled table, not of each copy's.
            if (most := asked.arguments.get("most")) is not None:
                check_whole("most", most, 1)
                asked.arguments["most"] = None
            found = [getattr(copy, name)(*asked.args, **asked.kwargs) for copy in self._aligned]
            if not isinstance(found[0], pd.DataFrame | pd.Series):
                raise InputError(f"{name}() is not a table, so it is not pooled. See fit.copies.")
            level, scale = asked.arguments.get("level", 0.95), asked.arguments.get("scale", "link")
            pooled = pool_tables([pd.DataFrame(one) for one in found], level, scale, plain)
            if bounds := self.copies[0].bounded_tables.get(name):
                pooled[["lower", "upper"]] = pooled[["lower", "upper"]].clip(*bounds)
            if isinstance(found[0], pd.Series):
                return pooled.iloc[:, 0]
            return pooled if most is None else pooled.nlargest(most, "pip")

        return table

    def __getattr__(self, name: str) -> Any:
        """The method's own tables, pooled; and its settings, which the copies share."""
        if name.startswith("_") or name == "copies" or hasattr(type(self), name):
            return object.__getattribute__(self, name)
        values = [getattr(copy, name) for copy in self.copies]
        if inspect.ismethod(values[0]):
            return self._pooled(name)
        if isinstance(values[0], bool | np.bool_):
            return all(values)
        if isinstance(values[0], np.ndarray) and not all(
            np.array_equal(v, values[0]) for v in values
        ):
            raise AttributeError(f"{name!r} differs between the imputed copies. See fit.copies.")
        return values[0]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self.copies[0])})

    def imputation(self) -> pd.DataFrame:
        """By (table, quantity): the pooled `se`, and the `share` of its square due to imputation.

        `monte_carlo_se` is how much the estimate would move with other copies.
        """
        parts: dict[str, list[pd.DataFrame]] = {}
        with suppress(InputError):  # a model of one exposure at a time has no overall effect
            parts["overall"] = [_rows_at(copy.overall(), 0.75) for copy in self.copies]
        parts["single"] = [_rows_at(copy.single(), 0.5) for copy in self.copies]
        parts["coefficients"] = [copy.coefficients() for copy in self._aligned]
        found = {}
        for name, tables in parts.items():
            added = rules.between(stacked(tables, "estimate"))
            total = added + (stacked(tables, "se") ** 2).mean(axis=0)
            rows = [row if isinstance(row, tuple) else (row,) for row in tables[0].index]
            found[name] = pd.DataFrame(
                {
                    "se": np.sqrt(total),
                    "share": rules.share_of(added, total),
                    "monte_carlo_se": np.sqrt(added / (len(tables) + 1)),
                },
                [", ".join(map(str, row)) for row in rows],
            )
            if "note" in tables[0]:
                found[name]["note"] = tables[0]["note"].to_numpy()
        return pd.concat(found, names=["table", "quantity"]).fillna({"note": ""})

    @property
    def converged(self) -> bool:
        return self.settled and all(copy.converged for copy in self.copies)

    @property
    def status(self) -> str:
        m = len(self.copies)
        if not self.settled:
            return f"NOT CONVERGED: {UNSETTLED}."
        if stuck := [copy for copy in self.copies if not copy.converged]:
            return f"{stuck[0].status} That is in {len(stuck)} of the {m} imputed copies."
        if self.posterior is None:
            return f"Converged in each of {m} imputed copies (seed {self.seed})."
        return (
            f"Converged: {m} imputed copies (seed {self.seed}), with R-hat at most {RHAT_LIMIT} "
            "within copies and a bulk effective sample size, summed over them, of at least "
            f"{self.posterior.ess:g} for every parameter."
        )

    @cached_property
    def _chain_diagnostics(self) -> pd.DataFrame:
        first = self.copies[0].diagnostics()
        rest = [copy.posterior for copy in self.copies[1:] if copy.posterior]
        return within_copies(first, rest) if rest else first

    def chain_exhibits(self) -> list[Exhibit]:
        caption = (
            "Traces of the slowest parameters, with a colour for each imputed copy. Copies may "
            "differ, but none should drift. R-hat is judged within them, and should be at most "
            f"{RHAT_LIMIT}."
        )
        return [replace(exhibit, caption=caption) for exhibit in super().chain_exhibits()]

    def exhibits(self) -> list[Exhibit]:
        own = Exhibit(
            "imputation",
            "Uncertainty due to imputation",
            "The share of each estimate's variance that comes from not knowing the imputed values: "
            "for all exposures at their 75th percentiles, each from its 25th to its 75th, and the "
            "coefficients. monte_carlo_se is the noise left by the number of copies.",
            figure=False,
        )
        shown = [e for e in self.copies[0].exhibits() if e.name != "diagnostics"]
        return [*shown, own, *self.chain_exhibits()]

    def describe(self) -> Description:
        return describe(self.observed)

    def data_lines(self) -> list[str]:
        return data_lines(self.observed)

    def methods_paragraph(self) -> str:
        m, names = len(self.copies), listed((v.name for v in incomplete(self.observed)), 30)
        how = f"were taken from {m} separately imputed copies"
        if not self.supplied:
            how = (
                f"were imputed {m} times, non-detects beyond their limits, from a latent normal "
                "model of the exposures and covariates weighted by the likelihood of an outcome "
                "model with curves and interactions (Bartlett et al. 2015)"
            )
        chains = (
            " The first copy was run from dispersed starts and each other as one more chain, with "
            "R-hat judged within copies and effective sample sizes summed over them."
        )
        own_checks = " Each copy made its own checks of assumptions; the first's are described."
        first = self.copies[0]
        return (
            f"{first.methods_paragraph().replace(first.status, self.status)} Non-detects and "
            f"missing values in {names} {how}. Each copy had all the steps and any resamples "
            "described above, and the results were pooled with Rubin's "
            f"variance.{own_checks * bool(first.assumptions)}"
            f"{chains * (self.posterior is not None)}"
        )


def _rows_at(table: pd.DataFrame, quantile: float) -> pd.DataFrame:
    rows = table[table.index.get_level_values(-1) == quantile]
    return rows.droplevel(-1) if "others_at" in rows.index.names else rows
