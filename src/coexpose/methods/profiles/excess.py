"""`cx.excess_hazard`: the hazard h0(t) exp(covariates) (1 + sum of beta_j dose_j)."""

from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from coexpose.arrays import Array
from coexpose.composite import splitting
from coexpose.data.cohort import Cohort
from coexpose.data.study import Study, cohort_of
from coexpose.errors import InputError, check_between
from coexpose.imputation import imputing
from coexpose.methods.profiles.baseline import BASELINE_EXHIBIT, Baseline, choose_baseline
from coexpose.methods.profiles.criteria import CRITERIA_EXHIBIT, information_criteria
from coexpose.methods.profiles.excess_sampler import ExcessSampler
from coexpose.methods.profiles.prior import ExcessHazardPrior
from coexpose.numerics.estimates import Draws
from coexpose.results.fit import Exhibit
from coexpose.results.mixture import MixtureFit
from coexpose.results.tables import Scale, estimate_table
from coexpose.sampling.chains import ChainOptions, run_chains
from coexpose.sampling.posterior import Posterior
from coexpose.storage.records import record
from coexpose.wording import listed

if TYPE_CHECKING:
    from coexpose.methods.profiles.plots import ExcessHazardPlots

MOST_DRAWS = 2_000  # in a table of effects
LEAST_RATIO = 1e-3  # for profiles beyond the data, where a draw's line may cross zero


def _doses(cohort: Cohort, z: Array) -> Array:
    centre, scale = cohort.centre_and_scale
    return centre + scale * z


@record("profiles.ExcessHazardFit")
class ExcessHazardFit(MixtureFit):
    """Effect tables are log hazard ratios; `excess()` has the excess ratios themselves."""

    posterior: Posterior = field(kw_only=True)
    prior: ExcessHazardPrior = field(kw_only=True)
    pieces: Baseline = field(kw_only=True)

    @property
    def method(self) -> str:
        return "excess_hazard"

    @property
    def title(self) -> str:
        return "Excess-hazard regression"

    @property
    def plot(self) -> "ExcessHazardPlots":
        from coexpose.methods.profiles.plots import ExcessHazardPlots

        return ExcessHazardPlots(self)

    def response(self, z: Array, x: Array | None = None, part: int = 0) -> Draws:
        """The log hazard ratio against no dose."""
        ratio = 1 + self.posterior.pooled("excess", MOST_DRAWS) @ _doses(self.cohort, z).T
        values = np.log(ratio.clip(LEAST_RATIO))
        return Draws(
            values if x is None else values + self.posterior.pooled("beta", MOST_DRAWS) @ x.T
        )

    def excess(self, *, per: float | str = 1, level: float = 0.95) -> pd.DataFrame:
        """Posterior medians of the excess hazard ratio `per` so many units of each dose, or "sd".

        `above_zero` is the probability that it is positive.
        """
        if per != "sd":
            check_between("per", per, 0)
        step = self.cohort.centre_and_scale[1] if isinstance(per, str) else per
        draws = self.posterior.pooled("excess") * step
        index = pd.Index(self.cohort.names, name="exposure")
        table = estimate_table(Draws(draws, np.median(draws, axis=0)), index, level)
        return table.assign(above_zero=(draws > 0).mean(axis=0))

    def importance(self) -> pd.DataFrame:
        """The level of the widest interval that excludes zero. Selected from 95%."""
        importance = (2 * self.excess()["above_zero"] - 1).abs()
        return pd.DataFrame({"importance": importance, "selected": importance > 0.95})

    def coefficients(self, *, level: float = 0.95, scale: Scale = "link") -> pd.DataFrame:
        """The covariates' log hazard ratios."""
        draws = Draws(self.posterior.pooled("beta"))
        return self.term_table(draws, self.cohort.terms, level, scale)

    def baseline(self, *, level: float = 0.95) -> pd.DataFrame:
        """The hazard at no dose in each interval, at average covariates."""
        return self.pieces.table(self.cohort, self.posterior.pooled("baseline"), level)

    def criteria(self) -> pd.DataFrame:
        """DIC and WAIC, comparable with the `outcome` row of a profile regression's."""
        cohort = self.cohort
        doses, x = _doses(cohort, cohort.z), cohort.x - cohort.x.mean(axis=0)
        draws = (self.posterior.pooled(name, 500) for name in ("excess", "beta", "baseline"))
        likelihoods = (
            self.pieces.log_likelihood(cohort, rates, np.log1p(doses @ excess) + x @ beta)[None]
            for excess, beta, rates in zip(*draws, strict=True)
        )
        return information_criteria(likelihoods, ["outcome"])

    def methods_paragraph(self) -> str:
        covariates = [covariate.name for covariate in self.cohort.covariates]
        adjusted = f", and log-linear in {listed(covariates, 30)}" if covariates else ""
        return (
            f"We fitted a Bayesian excess-hazard model for {self.cohort.outcome.name}, whose "
            f"hazard ratio was linear in {listed(self.cohort.names, 30)}{adjusted}. The baseline "
            f"was constant in the intervals {listed(self.pieces.names, 20)}, with gamma priors "
            f"{'that we specified' if self.prior.baseline else 'worth one event in all'}. "
            "Every person's hazard was constrained to be positive."
        )

    def exhibits(self) -> list[Exhibit]:
        caption = "Posterior medians, for one unit of each dose with the others held fixed."
        return [
            Exhibit("excess", "Excess hazard ratios", caption, figure=False, in_summary=True),
            Exhibit(
                "excess",
                "Excess hazard ratios per SD",
                "The same, for one standard deviation of each dose.",
                table=False,
                arguments={"per": "sd"},
            ),
            *self.effect_exhibits(),
            *([self.coefficients_exhibit()] if self.cohort.terms else []),
            BASELINE_EXHIBIT,
            CRITERIA_EXHIBIT,
            *self.chain_exhibits(),
        ]


@splitting
@imputing()
def excess_hazard(
    study: Study,
    *,
    cuts: Sequence[float] | None = None,
    prior: ExcessHazardPrior | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    progress: bool | None = None,
    **chains: Unpack[ChainOptions],
) -> ExcessHazardFit:
    """Excess-hazard regression of a survival outcome on one or several doses.

    cuts: the times, usually ages, at which the baseline changes. Left out, they share the events.
    """
    cohort = cohort_of(study)
    cohort.require("excess_hazard", ("survival",), ("entry",))
    if prior is not None and not isinstance(prior, ExcessHazardPrior):
        raise InputError(f"prior={prior!r} cannot be used. Give a cx.ExcessHazardPrior.")
    if logged := [exposure.name for exposure in cohort.exposures if exposure.transform == "log"]:
        raise InputError(
            f"{logged[0]!r} is logged, but an excess hazard is linear in dose, from zero. "
            "Take it out of `log`."
        )
    prior = prior or ExcessHazardPrior()
    pieces = choose_baseline(cohort, cuts, prior.baseline)
    sampler = ExcessSampler(cohort, _doses(cohort, cohort.z), pieces, prior)
    posterior = run_chains(sampler, seed=seed, jobs=jobs, progress=progress, **chains)
    fit = ExcessHazardFit(cohort=cohort, posterior=posterior, prior=prior, pieces=pieces)
    return fit.warn_unless_converged()
