"""The model that was fitted, in words for a paper."""

from typing import TYPE_CHECKING

from coexpose.methods.bkmr.prior import groups_of

if TYPE_CHECKING:
    from coexpose.methods.bkmr.fit import BkmrFit

_OUTCOMES = {
    "gaussian": "normal errors",
    "binomial": "a logit link",
    "poisson": "a Poisson likelihood and a log link",
    "negbin": "a negative binomial likelihood and a log link",
    "survival": "Cox's partial likelihood (Efron's ties)",
}


def _gamma(pair: tuple[float, float]) -> str:
    return f"Gamma({pair[0]:g}, rate {pair[1]:g})"


def methods_paragraph(fit: "BkmrFit") -> str:
    cohort, prior, sampled = fit.cohort, fit.prior, fit.chains.labels
    outcome = "a probit link" if fit.probit else _OUTCOMES[cohort.family]
    least = 1 / prior.largest_r_for(cohort.family)
    slab = {
        "inverse-uniform": f"1/r ~ Uniform({least:g}, {prior.slab_limit:g})",
        "uniform": f"r ~ Uniform(0, {prior.slab_limit:g})",
        "gamma": f"r ~ {_gamma(prior.slab_gamma)}",
    }[prior.slab]
    covariates = ", ".join(covariate.name for covariate in cohort.covariates)
    flat = ["an intercept"] * ("intercept" in sampled) + [covariates] * bool(covariates)
    sentences = [
        f"We fitted Bayesian kernel machine regression of {cohort.outcome.name} on "
        f"{len(cohort.names)} standardised exposures in {cohort.n:,} rows, with {outcome}.",
        f"The model included {' and '.join(flat)}, with flat priors." * bool(flat),
        f"The exposure-response function had a Gaussian-kernel prior, with {slab} for each "
        f"exposure in the model and its variance lambda ~ {_gamma(prior.kernel_variance)}.",
        _selection(fit),
        _earlier_effects(fit) or fit.effects_words(),
        fit.variance_words(),
    ]
    if "sigma2" in sampled:
        scaled = ", with the outcome scaled by its residual SD" * prior.scale_outcome
        sentences.append(
            "Variances were relative to the residual variance, whose inverse was "
            f"{_gamma(prior.residual_precision)}{scaled}."
        )
    if cohort.subject is not None and "subject_variance" in sampled:
        sentences.append(
            f"Each {cohort.subject.name} had a normal random intercept, with variance "
            f"~ {_gamma(prior.subject_variance)}."
        )
    if fit.error is not None:
        sentences.append(
            f"The kernel had a low-rank approximation, fitted to the posterior; at the states "
            f"visited, the log-likelihood's error had an SD of {fit.error:.2f}."
        )
    sentences += ["Estimates are posterior means with equal-tailed intervals.", fit.status]
    return " ".join(filter(None, sentences))


def _selection(fit: "BkmrFit") -> str:
    if fit.selection == "none":
        return "There was no variable selection."
    a, b = fit.prior.inclusion_for(groups_of(fit.cohort, fit.selection).max() + 1)
    rate = f"with a Beta({a:g}, {b:g}) prior on the rate of inclusion"
    if fit.selection == "component":
        return f"Exposures were selected one by one, {rate}."
    return f"Groups were selected, {rate}, and one exposure within each selected group."


def _earlier_effects(fit: "BkmrFit") -> str:
    """How a fit that was saved in formats 1 to 3 departed from the selecting posterior."""
    sentences = []
    if "shared_slope" in fit.chains.labels:
        sentences.append(
            "So that many weak effects count in the overall effect, effects were estimated, given "
            "the selection, with one more linear slope shared by all exposures, whose normal prior "
            f"had an SD of {fit.shared_slope:g} times the standard error of a single slope."
        )
    if fit.h.is_rough:
        sentences.append(
            "So that intervals allow for steep rises and steps, the kernel's roughness was "
            "estimated given the selection, on a grid from 0 (Gaussian; prior probability 0.8) "
            "to 1 (exponential)."
        )
    return " ".join(sentences)
