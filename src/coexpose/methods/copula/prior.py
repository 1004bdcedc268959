"""The copula's priors. That of the correlation matrix is always uniform."""

from coexpose.errors import check_between, check_choice
from coexpose.storage.records import record


@record("copula.Prior")
class CopulaPrior:
    """The priors of `copula`: normal coefficients, and inverse-gamma variances.

    The variance is the squared scale of a normal or t margin, and one over a gamma margin's shape.
    The prior on the correlation matrix is always uniform.

    Args:
        coefficient_sd: The SD of the prior on each coefficient.
        variance_shape: The shape of the prior on each variance.
        variance_rate: Its rate.
        standardised: Whether these apply after outcomes and covariates are standardised, so that
            their units do not matter.

    Example:
        >>> metals = ["lead", "cadmium"]
        >>> prior = cx.CopulaPrior(coefficient_sd=1.0)
        >>> fit = cx.copula(cx.demo_cohort(), metals, ["age"], log=metals, prior=prior, seed=1)
    """

    coefficient_sd: float = 10.0
    variance_shape: float = 0.01
    variance_rate: float = 0.01
    standardised: bool = True

    def __post_init__(self) -> None:
        for name in ("coefficient_sd", "variance_shape", "variance_rate"):
            check_between(name, getattr(self, name), 0)
        check_choice("standardised", self.standardised, [True, False])


def choose_prior(prior: CopulaPrior | str | None) -> CopulaPrior:
    if isinstance(prior, CopulaPrior):
        return prior
    check_choice("prior", prior, [None, "paper"])
    return CopulaPrior(standardised=prior is None)
