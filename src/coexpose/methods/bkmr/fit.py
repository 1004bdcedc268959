"""A fitted kernel machine regression."""

from dataclasses import replace

import numpy as np
import pandas as pd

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
from coexpose.sampling.posterior import Posterior
from coexpose.storage.records import record
from coexpose.survey import WeightedFit


@record("bkmr.Fit")
class BkmrFit(WeightedFit):
    prior: BkmrPrior
    selection: Selection
    probit: bool
    h: KernelSurface | BasisSurface
    linear: Array  # (draws, terms + 2) with those of h: intercept, covariates, shared slope
    error: float | None  # SD of the log-likelihood's error, where it is approximate

    @property
    def method(self) -> str:
        return "bkmr"

    @property
    def title(self) -> str:
        return "Bayesian kernel machine regression"

    @property
    def chains(self) -> Posterior:
        assert self.posterior is not None
        return self.posterior

    @property
    def converged(self) -> bool:
        return super().converged and (self.error is None or self.error <= ERROR_LIMIT)

    @property
    def roughness(self) -> Array | None:
        """Draws from 0 (the Gaussian kernel) to 1 (the exponential), where it was estimated."""
        return self.h.roughness if isinstance(self.h, KernelSurface) else None

    @property
    def ratio_name(self) -> str | None:
        return None if self.probit else super().ratio_name

    @property
    def outcome_link(self) -> Link | None:
        link = Link("probit") if self.probit else super().outcome_link
        if link is None or "subject_variance" not in self.chains.draws:
            return link
        return Link(link.name, float(np.median(self.chains.pooled("subject_variance")) ** 0.5))

    @property
    def effect_label(self) -> str:
        if self.probit:
            return f"Difference in the probit of {self.cohort.outcome.name}"
        return super().effect_label

    def likelihood(self, cohort: Cohort) -> Family:
        family = likelihood_of(cohort, probit=self.probit)
        if isinstance(family, NegativeBinomial):
            return family.with_theta(float(np.median(self.chains.pooled("dispersion"))))
        return family

    def draws_at(self, z: Array, x: Array | None = None) -> Draws:
        if isinstance(self.h, BasisSurface):
            self._check_range(z, self.h.terms.nodes)
        values = self.h.at(z)
        values += self.linear[:, [0, -1]] @ np.vstack([np.ones(len(z)), z.sum(axis=1)])
        if x is not None:
            values += self.linear[:, 1:-1] @ x.T
        return Draws(values)

    def _check_range(self, z: Array, nodes: Array) -> None:
        outside = (z < nodes[:, 0]) | (z > nodes[:, -1])
        if outside.any():
            row, j = np.argwhere(outside)[0]
            values = self.cohort.exposures[j].values
            raise InputError(
                f"{self.cohort.names[j]!r} = {self.cohort.original(j, z[row, j]):.4g} is far "
                f"outside the {values.min():.4g} to {values.max():.4g} that was observed, and a "
                "fit to this many rows holds the response only near its data. Use values in that "
                "range."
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
        # Only the draws that go with h's allow for a design, or for its roughness.
        if self.design_effect is not None or self.roughness is not None:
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
