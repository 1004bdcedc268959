"""A fitted profile regression: its best partition, and what is averaged over it."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy import special

from coexpose.arrays import Array
from coexpose.errors import check_whole
from coexpose.methods.profiles.draws import MixtureOfProfiles
from coexpose.methods.profiles.partition import certainty, least_squares_draw, overlaps
from coexpose.methods.profiles.wording import exhibits, findings, methods_paragraph, risk_label
from coexpose.numerics.estimates import Draws
from coexpose.results.fit import Exhibit
from coexpose.results.tables import estimate_table
from coexpose.storage.records import record

if TYPE_CHECKING:
    from coexpose.methods.profiles.plots import ProfilesPlots


def _medians(draws: Array, index: pd.Index, level: float) -> pd.DataFrame:
    """`se` is half the central 68% interval: a ratio in a cluster of one has no finite variance."""
    low, median, high = np.quantile(draws, special.ndtr([-1, 0, 1]), axis=0)
    return estimate_table(Draws(draws, median), index, level).assign(se=(high - low) / 2)


@record("profiles.Fit")
class ProfilesFit(MixtureOfProfiles):
    """Clusters are those of the best partition, numbered from 1 by rising risk; 0 is the unexposed.

    A cluster's figures are, in each draw, the average over its members of the cluster that each
    was then in. Tables leave out clusters of fewer than `smallest` people.
    """

    given: Array | None = None  # (n,) labels to use in place of the best partition's

    @property
    def method(self) -> str:
        return "profiles"

    @property
    def title(self) -> str:
        return f"{'Supervised' if self.supervised else 'Unsupervised'} profile regression"

    @property
    def risk_label(self) -> str:
        """What `risks()` shows."""
        return risk_label(self)

    @property
    def plot(self) -> "ProfilesPlots":
        from coexpose.methods.profiles.plots import ProfilesPlots

        return ProfilesPlots(self)

    def methods_paragraph(self) -> str:
        return methods_paragraph(self)

    def exhibits(self) -> list[Exhibit]:
        return exhibits(self)

    def findings(self) -> list[str]:
        return findings(self) if self.converged else []

    def aligned(self, first: Self) -> Self:
        return replace(self, given=first.labels().to_numpy())

    @cached_property
    def _best(self) -> tuple[Array, Array, pd.Index]:
        """Each row's position among the G best clusters; their (S, G, W) overlaps; their labels."""
        partitions, effect = self.posterior.pooled("partition"), self.posterior.pooled("effect")
        if self.given is not None:
            used, groups = np.unique(self.given, return_inverse=True)
            overlap = overlaps(partitions, effect.shape[1], groups)
            return groups, overlap, pd.Index(used, name="cluster")
        used, groups = np.unique(partitions[least_squares_draw(partitions)], return_inverse=True)
        overlap = overlaps(partitions, effect.shape[1], groups)
        risk = np.einsum("sgw,sw->g", overlap, effect) / overlap[0].sum(axis=1)
        reference = used == effect.shape[1] - 1
        order = np.lexsort((risk, ~reference))
        index = pd.Index(np.arange(len(order)) + (not reference.any()), name="cluster")
        return np.argsort(order)[groups], overlap[:, order], index

    def _averaged(self, values: Array) -> tuple[Array, Array]:
        """Values (S, W) averaged over each best cluster (S, G), and over all who are clustered."""
        _, overlap, index = self._best
        sums, sizes = np.einsum("sgw,sw->sg", overlap, values), overlap[0].sum(axis=1)
        return sums / sizes, sums[:, index > 0].sum(axis=1, keepdims=True) / sizes[index > 0].sum()

    def labels(self) -> pd.Series:
        """Each analysed row's cluster."""
        groups, _, index = self._best
        return pd.Series(index[groups], pd.Index(self.cohort.rows, name="row"), name="cluster")

    def membership(self) -> pd.DataFrame:
        """Each row's `cluster`, and its `certainty`: the share of draws that agree with that."""
        return self.labels().to_frame().assign(certainty=self._certainty)

    @cached_property
    def _certainty(self) -> Array:
        groups, overlap, _ = self._best
        return certainty(self.posterior.pooled("partition"), overlap, groups)

    def _large(self, smallest: int) -> pd.Index:
        check_whole("smallest", smallest, 1)
        _, overlap, index = self._best
        return index[overlap[0].sum(axis=1) >= smallest]

    def _cluster_table(self, table: pd.DataFrame, smallest: int) -> pd.DataFrame:
        groups, _, index = self._best
        sizes = np.bincount(groups)
        table.insert(0, "size", sizes)
        if self.cohort.family != "gaussian":
            table.insert(1, "events", np.bincount(groups, self.cohort.y).astype(int))
        effects = self._averaged(self._levels)[0]
        # With one cluster the two differ only by rounding.
        margin = effects - (effects @ sizes / sizes.sum())[:, None]
        table["above_mean"] = (margin > 0).mean(axis=0) if len(index) > 1 else np.nan
        table["certainty"] = np.bincount(groups, self._certainty) / sizes
        return table.loc[self._large(smallest)]

    def clusters(self, *, level: float = 0.95, smallest: int = 1) -> pd.DataFrame:
        """Each cluster's size and effect, on the scale and at the level of `predict`.

        `above_mean` is the probability that the effect exceeds the cohort's mean, and `certainty`
        is the members' average.
        """
        draws = Draws(self._averaged(self._levels)[0])
        return self._cluster_table(estimate_table(draws, self._best[2], level), smallest)

    def risks(self, *, level: float = 0.95, smallest: int = 1) -> pd.DataFrame:
        """As `clusters`, but posterior medians of `risk_label`, at average covariates."""
        risks = self._averaged(self._risks)[0]
        return self._cluster_table(_medians(risks, self._best[2], level), smallest)

    @cached_property
    def _risks(self) -> Array:
        effects, family = self._effects_at(self.cohort.x.mean(axis=0)), self.cohort.family
        if self.pieces:
            return np.expm1(effects)
        if family == "survival":
            return np.exp(effects - self._averaged(effects)[1])
        return {"gaussian": np.positive, "binomial": special.expit, "poisson": np.exp}[family](
            effects
        )

    @cached_property
    def _quantities(self) -> dict[tuple[int, str], Array]:
        """(S, W) by exposure and quantity: analysed means and SDs, and probabilities."""
        coding, natural = self.coding, self.posterior.pooled("natural")
        means, sds = coding.moments(natural)
        found = {}
        for k, j in enumerate(coding.normals):
            found[j, "mean"] = coding.centre[k] + coding.scale[k] * means[..., k]
            found[j, "sd"] = coding.scale[k] * sds[..., k]
        for j, start in zip(coding.tables, coding.edges, strict=False):
            levels = self.cohort.exposures[j].levels
            for k, name in enumerate([f"P({level})" for level in levels] or ["P(zero)"]):
                found[j, name] = np.exp(natural[..., start + k])
        return dict(sorted(found.items(), key=lambda item: item[0][0]))

    def profiles(self, *, level: float = 0.95, smallest: int = 1) -> pd.DataFrame:
        """Posterior medians of each exposure's distribution in each exposed cluster.

        A transformed exposure has a `median` in original units, and an `sd` on the analysed scale.
        `overall` is the average over everyone exposed, and `above_mean` the chance of exceeding it.
        """
        tables, index = {}, self._best[2]
        for (j, quantity), values in self._quantities.items():
            exposure = self.cohort.exposures[j]
            draws, overall = self._averaged(values)
            if quantity == "mean" and (self.coding.lognormal or exposure.transform != "none"):
                back = np.exp if self.coding.lognormal else exposure.to_original
                draws, overall, quantity = back(draws.clip(max=300)), back(overall), "median"
            table = _medians(draws, index, level)
            above = (draws > overall).mean(axis=0) if (index > 0).sum() > 1 else np.nan
            table = table.assign(overall=np.median(overall), above_mean=above)
            tables[exposure.name, quantity] = table.loc[self._large(smallest).difference([0])]
        return pd.concat(tables, names=["exposure", "quantity"])

    def cluster_counts(self) -> pd.DataFrame:
        """The posterior of the number of occupied clusters, besides any reference cluster."""
        counts = pd.Series(self.posterior.pooled("clusters").astype(int), name="clusters")
        return counts.value_counts(normalize=True).sort_index().to_frame("probability")

    def importance(self) -> pd.DataFrame:
        """How much each exposure shapes the clusters, which need not mean that it affects the risk.

        `separation` is the share of its variance that lies between clusters. With selection, `pip`
        is the probability that it differs in any cluster, and `rho` the share of clusters where.
        """
        table = pd.DataFrame(
            {"separation": self._separation()}, pd.Index(self.cohort.names, name="exposure")
        )
        importance = table["separation"]
        if self.selection == "component":
            rho = self.posterior.pooled("rho")
            table = table.assign(pip=(rho > 0).mean(axis=0), prior_pip=0.5, rho=rho.mean(axis=0))
            importance = table["pip"]
        table.insert(0, "importance", importance)
        table.insert(1, "selected", importance > 0.5)
        return table

    def _separation(self) -> Array:
        weight, found = self.posterior.pooled("weight"), self._quantities
        between, within = np.zeros((2, len(self.cohort.names), len(weight)))
        for (j, quantity), values in found.items():
            if quantity == "sd" or (quantity == "P(zero)" and (j, "mean") in found):
                continue
            share = weight * (1 - found.get((j, "P(zero)"), 0)) if quantity == "mean" else weight
            share = share / share.sum(axis=1, keepdims=True)
            mean = (share * values).sum(axis=1, keepdims=True)
            variance = found[j, "sd"] ** 2 if quantity == "mean" else values * (1 - values)
            between[j] += (share * (values - mean) ** 2).sum(axis=1)
            within[j] += (share * variance).sum(axis=1)
        return np.median(between / (between + within), axis=1)
