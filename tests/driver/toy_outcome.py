"""A whole kind of outcome in one file: a waiting time, which is exponential with a log link."""

import numpy as np

from coexpose.data.outcomes import OutcomeModel
from coexpose.data.variable import Variable
from coexpose.numerics.families import Expansion, Family
from coexpose.numerics.substantive.predictors import NormalPredictor


class Exponential(Family):
    can_separate = False

    def expand(self, eta):
        ratios = self.y * np.exp(-eta - self.offset)
        deviance = 2 * float(self.weights @ (ratios - 1 - np.log(ratios)))
        return Expansion(eta, deviance, self.weights * (ratios - 1), self.weights * ratios)


class WaitingTime(OutcomeModel):
    family = "exponential"
    link = "log"
    regression = "exponential regression"
    ratio_name = "time ratio"

    @classmethod
    def read(cls, table, term, scales, limits):
        times = table.numbers(term)
        table.refuse(term, times <= 0, "is not positive", "Correct those times.")
        return cls(Variable(term, times))

    def likelihood(self, **rows):
        return Exponential(self.variable.values, **rows)

    def for_imputation(self, structure, offset):
        logs = np.log(self.variable.values)
        return [NormalPredictor(structure, logs, offset, self.variable.censored, (logs, logs))]

    def described(self, people):
        return f"{self.variable.name} (a waiting time)"
