"""A whole method in one file: a regression on the mean of the standardised exposures."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coexpose.data.outcomes import FAMILIES
from coexpose.driver.fitting import fit_study
from coexpose.driver.specification import Specification
from coexpose.numerics.estimates import Normal, entries
from coexpose.regression.models import FEATURES, regress
from coexpose.results.fit import Exhibit
from coexpose.results.labelled import WaldTests, value_rows
from coexpose.results.mixture import MixtureFit
from coexpose.results.tables import table
from coexpose.storage.records import record


def toy(study, robust=False, **running):
    return fit_study(Toy(robust=robust), study, **running)


@dataclass(frozen=True, kw_only=True)
class Toy(Specification):
    name = "toy"
    features = FEATURES

    robust: bool = False

    def families(self):
        return [name for name, outcome in FAMILIES.items() if outcome.link is not None]

    def prepare(self, cohort):
        return cohort

    def run(self, problem, run):
        score = problem.z.mean(axis=1, keepdims=True)
        found = regress(problem, score, ["score"], robust=self.robust)
        return ToyFit(cohort=problem, estimate=found.estimate)


@record("toy.Fit")
class ToyFit(MixtureFit):
    estimate: Normal  # of the score, the covariates, then any intercept

    method = "toy"
    title = "Regression on a mean score"

    def response(self, z, x=None, part=0):
        rows = np.ones((len(z), len(self.estimate.mean)))
        rows[:, 0] = z.mean(axis=1)
        rows[:, 1 : 1 + len(self.cohort.terms)] = 0 if x is None else x
        return self.estimate.combine(rows)

    @table
    def coefficients(self, *, level=0.95, scale="link"):
        terms = ["score", *self.cohort.terms]
        estimate = entries(self.estimate, 0, len(terms))
        rows = self.term_rows(estimate, terms, level, scale)
        return rows.with_columns(p_value=WaldTests.of(estimate))

    @table
    def importance(self):
        index = pd.Index(self.cohort.names, name="exposure")
        share = np.full(len(index), 1 / len(index))
        return value_rows(index, importance=share, selected=share > 0)

    @table
    def spread(self):
        return value_rows(pd.Index(["score"]), sd=self.cohort.z.mean(axis=1).std(keepdims=True))

    def exhibits(self):
        return [*super().exhibits(), Exhibit("spread", "The score's SD", "", figure=False)]

    def methods_paragraph(self):
        return "We regressed the outcome on the mean of the standardised exposures."
