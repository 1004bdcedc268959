"""The decorator that lets a Bayesian method take a survey."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

from coexpose.data.study import cohort_of
from coexpose.regression.models import one_outcome_a_subject
from coexpose.sampling.parallel import one_blas_thread
from coexpose.survey.fit import WeightedFit, tempered
from coexpose.survey.working import design_effect

Method = TypeVar("Method", bound=Callable[..., WeightedFit])


def surveying(method: Method) -> Method:
    """Sample the weighted pseudo-posterior. The method must honour fractional frequencies.

    Subjects who have several rows and one outcome are treated as a survey's clusters are.
    """

    @wraps(method)
    def wrapped(study: Any, *arguments: Any, **options: Any) -> WeightedFit:
        cohort = cohort_of(study)
        if cohort.weights is None and not one_outcome_a_subject(cohort):
            return method(study, *arguments, **options)
        with one_blas_thread():
            effect = design_effect(cohort)
        fit = method(tempered(cohort, effect), *arguments, **options)
        return replace(fit, cohort=cohort, design_effect=effect)

    return cast(Method, wrapped)
