"""A fitted kernel machine regression."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from coexpose.anova.calibration import Selecting
from coexpose.anova.fit import SelectingFit, weighted
from coexpose.anova.likelihood import Data
from coexpose.arrays import Array
from coexpose.data.cohort import Cohort
from coexpose.errors import InputError
from coexpose.methods.bkmr.model import likelihood_of
from coexpose.methods.bkmr.prior import BkmrPrior, Selection, groups_of
from coexpose.methods.bkmr.route import ERROR_LIMIT
from coexpose.methods.bkmr.surfaces import BasisSurface, KernelSurface
from coexpose.methods.bkmr.words import methods_paragraph
from coexpose.numerics.estimates import Draws
from coexpose.numerics.families import Family, NegativeBinomial
from coexpose.results.fit import Exhibit
from coexpose.results.standardisation import Link
from coexpose.results.tables import Scale
from coexpose.storage.records import record


@record("bkmr.Fit")
class BkmrFit(SelectingFit):
    prior: BkmrPrior
    selection: Selection
    probit: bool
    h: KernelSurface | BasisSurface
    linear: Array  # (draws, terms + 1) the intercept and covariates that go with h's draws
    error: float | None  # SD of the log-likelihood's error, where it is approximate
    # Formats 1 to 3 had a slope shared by all exposures, as the last column of `linear`.
    shared_slope: float = 0.0  # its prior SD, in standard errors

    @property
    def method(self) -> str:
        return "bkmr"

    @property
    def title(self) -> str:
        return "Bayesian kernel machine regression"

    @property
    def converged(self) -> bool:
        return super().converged and (self.error is None or self.error <= ERROR_LIMIT)

    @property
    def ratio_name(self) -> str | None:
        return None if self.probit else super().ratio_name

    @property
    def outcome_link(self) -> Link | None:
        link = Link("probit") if self.probit else super().outcome_link
        if link is None or "subject_variance" not in self.chains.draws:
            return link
        return Link(link.name, self._median("subject_variance") ** 0.5)

    @property
    def effect_label(self) -> str:
        if self.probit:
            return f"Difference in the probit of {self.cohort.outcome.name}"
        return super().effect_label

    def likelihood(self, cohort: Cohort) -> Family:
        family = weighted(likelihood_of(cohort, probit=self.probit), self.precision)
        if isinstance(family, NegativeBinomial):
            return family.with_theta(self._median("dispersion"))
        return family

    def _median(self, parameter: str) -> float:
        return float(np.median(self.chains.pooled(parameter)))

    def selected_at(self, z: Array, x: Array | None) -> Array:
        if isinstance(self.h, BasisSurface) and self.h.beyond is None:
            self._check_range(z, self.h.terms.nodes)
        values = self.h.at(z) + self.linear[:, :1]
        if x is not None:
            values += self.linear[:, 1 : 1 + x.shape[1]] @ x.T
        if "shared_slope" in self.chains.draws:
            values += np.outer(self.linear[:, -1], z.sum(axis=1))
        return values

    def selecting(self) -> tuple[Data, Selecting]:
        cohort, sampled = self.cohort, self.chains.draws
        data = Data(cohort.z, cohort.x, self.likelihood(cohort))
        if "sigma2" in sampled:
            data = replace(data, dispersion=self._median("sigma2"))
        if cohort.subject is not None and "subject_variance" in sampled:
            subject = cohort.subject.values.astype(np.int64)
            data = replace(data, subject=subject, subject_variance=self._median("subject_variance"))
        importance = self.importance()["importance"].to_numpy()
        selecting = partial(Selecting, importance=importance, curves=True, acting=self._acting())
        if isinstance(self.h, KernelSurface):
            values = self.selected_at(cohort.z, cohort.x)
            each = sparse.eye_array(len(values), format="csr")
            return data, selecting(each, lambda rows: values[:, rows])
        terms = self.h.terms

        def columns(rows: Array) -> Array:
            return np.vstack([np.ones(len(rows)), cohort.x[rows].T, terms.at(cohort.z[rows].T)])

        coefficients = np.hstack([self.linear, self.h.coefficients])
        return data, selecting(coefficients, columns)

    def _acting(self) -> float:
        """The expected number of exposures that act. A group of k counts as the root of k."""
        if self.selection == "none":
            return len(self.cohort.names) ** 0.5
        sizes = np.bincount(groups_of(self.cohort, self.selection))
        included = "group" if self.selection == "hierarchical" else "included"
        return float(self.chains.pooled(included).mean(axis=0) @ np.sqrt(sizes))

    def _check_range(self, z: Array, nodes: Array) -> None:
        outside = (z < nodes[:, 0]) | (z > nodes[:, -1])
        if outside.any():
            row, j = np.argwhere(outside)[0]
            raise InputError(
                f"{self.cohort.names[j]!r} = {self.cohort.original(j, z[row, j]):.4g} is far "
                "outside the values that were observed, and this fit, saved by an earlier version, "
                "holds the response only near its data. Use a value nearer to them, or fit again."
            )

    def importance(self) -> pd.DataFrame:
        index = pd.Index(self.cohort.names, name="exposure")
        r = self.chains.pooled("r")
        if self.selection == "none":
            share = (r / r.sum(axis=1, keepdims=True)).mean(axis=0)
            return pd.DataFrame({"importance": share, "selected": True}, index)
        pip, group = (r > 0).mean(axis=0), groups_of(self.cohort, self.selection)
        sizes = np.bincount(group)
        a, b = self.prior.inclusion_for(len(sizes))
        table = pd.DataFrame({"importance": pip, "selected": pip > 0.5, "pip": pip}, index)
        table["prior_pip"] = a / (a + b) / sizes[group]
        if self.selection == "hierarchical":
            table["group"] = np.array(list(self.cohort.groups))[group]
            table["group_pip"] = self.chains.pooled("group").mean(axis=0)[group]
            table["conditional_pip"] = table["pip"] / table["group_pip"]
        return table

    def coefficients(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        names = {"beta": self.cohort.terms, "shared_slope": ("(slope shared by all exposures)",)}
        sampled = [name for name in names if name in self.chains.draws]
        draws = np.column_stack([self.chains.pooled("r")[:, :0], *map(self.chains.pooled, sampled)])
        terms = [term for name in sampled for term in names[name]]
        # Only the draws that go with h's allow for what was done after the chains.
        if self.discrepancy is not None:
            draws = (self.linear + self.discrepancy.linear)[:, 1:]
        elif self.design_effect is not None or self.h.is_rough:
            draws = self.linear[:, 1 : 1 + len(terms)]
        return self.term_table(self.by_design(Draws(draws)), terms, level, scale)

    def diagnostics(self) -> pd.DataFrame:
        """Where h is in a basis, `approximation_error` is the SD of the log-likelihood's error."""
        table = super().diagnostics()
        return table if self.error is None else table.assign(approximation_error=self.error)

    def importance_exhibit(self) -> Exhibit:
        caption = (
            "Each exposure's share of the kernel's parameters. All were kept in the model."
            if self.selection == "none"
            else "The posterior probability that each exposure is in the model (pip), beside that "
            "probability before the data were seen (prior_pip)."
        )
        return replace(super().importance_exhibit(), caption=caption)

    def exhibits(self) -> list[Exhibit]:
        bare = not {"beta", "shared_slope"} & self.chains.draws.keys()
        return [e for e in super().exhibits() if not (bare and e.name == "coefficients")]

    def methods_paragraph(self) -> str:
        return methods_paragraph(self) + self.design_words()
