"""G-computation: the mean outcome of a population whose exposures have been set."""

from collections.abc import Callable

import numpy as np
from scipy import special

from coexpose.arrays import Array

INVERSE_LINKS: dict[str, Callable[[Array], Array]] = {
    "identity": np.positive,
    "logit": special.expit,
    "probit": special.ndtr,
    "log": np.exp,
    "hazard": lambda eta: -np.expm1(-np.exp(eta)),  # from the log of a cumulative hazard
}


def mean_outcome(link: str, exposed: Array, others: Array, shares: Array) -> Array:
    """(..., m) under each of m interventions, over k people or groups of them.

    `exposed` (..., m, k) is the exposures' part of the predictor. Its last axis may have length 1,
    where everyone gets the same exposures. `others` (..., k) is the rest of the predictor, and
    `shares` (k,) how much of the population each is.
    """
    return np.asarray(INVERSE_LINKS[link](exposed + others[..., None, :]) @ shares)
