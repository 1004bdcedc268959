"""The copula's priors. That of the correlation matrix is always uniform."""

from coexpose.errors import check_between, check_choice
from coexpose.storage.records import record


@record("copula.Prior")
class CopulaPrior:
    """Normal coefficients, and inverse-gamma variances.

    The variance is the squared scale of a normal or t margin, and one over a gamma margin's shape.
    """

    coefficient_sd: float = 10.0
    variance_shape: float = 0.01
    variance_rate: float = 0.01
    # Whether these apply after outcomes and covariates are standardised, so that units are moot.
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
