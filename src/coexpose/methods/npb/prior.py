"""NPB's priors. A Gaussian outcome is standardised first; a binary one is on the logit scale."""

from typing import Literal

from coexpose.errors import InputError, check_between, check_choice
from coexpose.storage.records import record

Pair = tuple[float, float]
_PAIRS = ("zero_main", "zero_product", "concentration", "base_precision", "residual_precision")


@record("npb.Prior")
class NpbPrior:
    """The priors of `npb`: main effects and products each have a Dirichlet process with a spike.

    A Gaussian outcome is standardised first, and a binary one is on the logit scale. Gamma priors
    are (shape, rate).

    Args:
        spike: With "outer", a coefficient is zero or else drawn from the process. With "inner",
            zero is an atom of the process's base.
        zero_main: The beta prior on the probability that a main effect is zero.
        zero_product: The same for a product.
        concentration: The gamma prior on a process's concentration. Smaller values make more
            coefficients equal.
        base_mean_sd: The SD of the normal prior on the mean of the non-zero values.
        base_precision: The gamma prior on one over their variance.
        residual_precision: The gamma prior on one over the residual variance.
        covariate_sd: The SD of the normal prior on the intercept and on each covariate.
        covariates: "whitened" puts that prior on covariates that are centred, uncorrelated and of
            unit variance, whatever their coding. "raw" takes them as they are.

    Example:
        >>> study = cx.Study(cx.demo_cohort(), "sbp", ["lead", "cadmium", "selenium"], ["age"])
        >>> fit = cx.npb(study, prior=cx.NpbPrior(zero_product=(1, 1)), seed=1)
    """

    spike: Literal["outer", "inner"] = "outer"
    zero_main: Pair = (1.0, 1.0)
    zero_product: Pair = (9.0, 1.0)
    concentration: Pair = (2.0, 1.0)
    base_mean_sd: float = 1.0
    base_precision: Pair = (1.0, 1.0)
    residual_precision: Pair = (1.0, 1.0)
    covariate_sd: float = 2.5
    covariates: Literal["whitened", "raw"] = "whitened"

    def __post_init__(self) -> None:
        check_choice("spike", self.spike, ["outer", "inner"])
        check_choice("covariates", self.covariates, ["whitened", "raw"])
        check_between("base_mean_sd", self.base_mean_sd, 0)
        check_between("covariate_sd", self.covariate_sd, 0)
        for name in _PAIRS:
            pair = getattr(self, name)
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InputError(f"{name}={pair!r} cannot be used. Give two positive numbers.")
            for value in pair:
                check_between(name, value, 0)


PRESETS = {
    "outer": NpbPrior(),
    "inner": NpbPrior(spike="inner"),
    "mmpack": NpbPrior(covariate_sd=1.0, covariates="raw"),
}


def choose_prior(prior: NpbPrior | str | None) -> NpbPrior:
    if isinstance(prior, NpbPrior):
        return prior
    check_choice("prior", prior, [None, *PRESETS])
    return PRESETS[prior or "outer"]
