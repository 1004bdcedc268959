"""A profile regression in words: its methods paragraph, and what the report shows."""

import pandas as pd

from coexpose.methods.profiles.baseline import BASELINE_EXHIBIT
from coexpose.methods.profiles.criteria import CRITERIA_EXHIBIT
from coexpose.methods.profiles.draws import MixtureOfProfiles
from coexpose.results.fit import Exhibit
from coexpose.wording import listed

SMALLEST_REPORTED = 5  # people; a smaller cluster's row would describe individuals


def risk_label(fit: MixtureOfProfiles) -> str:
    outcome = fit.cohort.outcome
    if fit.pieces:
        return f"Excess hazard ratio for {outcome.name}"
    prefix = {"none": "", "log": "log ", "sqrt": "square root of "}[outcome.transform]
    return {
        "gaussian": f"Mean {prefix}{outcome.name}",
        "binomial": f"Probability of {outcome.name}",
        "poisson": f"Rate of {outcome.name}",
        "survival": f"Hazard ratio for {outcome.name}, against the cohort",
    }[fit.cohort.family]


def methods_paragraph(fit: MixtureOfProfiles) -> str:
    cohort, coding = fit.cohort, fit.coding
    parts = []
    if len(coding.normals):
        shape = "log-normal with a mass at zero" if coding.lognormal else "normal"
        parts.append(
            f"numeric exposures were {'jointly' if coding.joint else 'independently'} {shape}"
        )
    if any(exposure.levels for exposure in cohort.exposures):
        parts.append("categorical exposures were independent and multinomial")
    model = {
        "gaussian": "a linear model",
        "binomial": "a logistic model",
        "poisson": "a Poisson model",
        "survival": "a Weibull proportional-hazards model",
    }[cohort.family]
    if fit.pieces:
        model = (
            "an excess-hazard model, h0(t)(1 + beta), whose baseline was constant in the "
            f"intervals {listed(fit.pieces.names, 20)}"
        )
    covariates = [covariate.name for covariate in cohort.covariates]
    doses = [cohort.names[j] for j in fit.doses]
    sentences = [
        "We fitted a Bayesian profile regression (Molitor et al. 2010), which clusters people by "
        f"their exposures{' and outcome' if fit.supervised else ' alone'}, with "
        + (f"{fit.fixed} clusters." if fit.fixed else "a Dirichlet process prior on the clusters."),
        parts and f"Within a cluster, {' and '.join(parts)}.",
        f"Each cluster had its own effect on {cohort.outcome.name} in {model}"
        + (f", adjusted for {listed(covariates, 30)}." if covariates else "."),
        fit.precision is not None
        and "A Breusch-Pagan test found unequal variances, so each row was weighted by the "
        "inverse of its variance, as an additive model estimated it.",
        doses and f"People with a zero for {listed(doses, 30)} were the reference.",
        fit.selection == "component"
        and "Each exposure could take its overall mean or frequencies in any cluster.",
        "missing exposures" in cohort.features and "Missing exposures were modelled, not dropped.",
        "The chains used split-merge and "
        + ("label-switching moves." if fit.fixed else "birth-death moves."),
        "We report the sampled partition nearest in squared error to the co-clustering "
        "probabilities (Dahl 2006), with risks and profiles averaged over all draws.",
        "Effects between exposure profiles also had a linear trend in each exposure, fitted to "
        "the outcome beside the clusters' effects.",
    ]
    return " ".join(str(sentence) for sentence in sentences if sentence)


def findings(risks: pd.DataFrame, label: str) -> list[str]:
    lines = [
        "Selected exposures shape the clusters, which need not mean that they affect the risk."
    ]
    risks = risks.drop(0, errors="ignore")
    if len(risks) > 1:
        top = risks.iloc[-1]
        lines.append(
            f"Cluster {top.name}, of {top['size']:,.0f} people, is the highest of {len(risks)}. "
            f"{label}: {top['estimate']:.3g} ({top['lower']:.3g} to {top['upper']:.3g})."
        )
    return lines


def exhibits(fit: MixtureOfProfiles) -> list[Exhibit]:
    large = {"smallest": SMALLEST_REPORTED}
    left_out = f" Clusters of fewer than {SMALLEST_REPORTED} people are left out."
    shown = [
        Exhibit(
            "risks",
            "Risk in each cluster",
            f"{risk_label(fit)}, at average covariates: posterior medians. above_mean is the "
            f"probability of exceeding the cohort's mean.{left_out}",
            in_summary=True,
            arguments=large,
        ),
        Exhibit(
            "profiles",
            "Exposure profile of each cluster",
            f"Each exposure's distribution in each cluster, against its average.{left_out}",
            arguments=large,
        ),
        Exhibit(
            "clusters",
            "Cluster effects",
            f"On the scale of the link, with covariate terms at zero.{left_out}",
            figure=False,
            arguments=large,
        ),
        Exhibit(
            "cluster_counts",
            "Number of clusters",
            "The posterior of the number of occupied clusters, which counts even those of one "
            "person, and so often exceeds the number in the best partition.",
        ),
        Exhibit(
            "importance",
            "Importance of each exposure",
            "How much each exposure shapes the clusters. It need not affect the outcome to do so.",
            in_summary=True,
        ),
        *fit.effect_exhibits(),
        fit.coefficients_exhibit(),
        BASELINE_EXHIBIT,
        CRITERIA_EXHIBIT,
        *fit.chain_exhibits(),
    ]
    absent = {
        "cluster_counts": fit.fixed,
        "baseline": not fit.pieces,
        "coefficients": not fit.cohort.terms,
    }
    return [exhibit for exhibit in shown if not absent.get(exhibit.name)]
