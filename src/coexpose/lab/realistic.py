"""Responses drawn at random, with effects as weak as those of real exposures."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coexpose.arrays import Array

KINDS = ("few lines", "many lines", "few curves", "many curves", "products")
SIZES = (0.03, 0.3)  # the range of one term's SD, in residual SDs
MOST_FEW = 3  # exposures that act, where few do
# Each takes an exposure less the place where the curve turns.
_CURVES: dict[str, Callable[[Array], Array]] = {
    "hinge": lambda z: np.maximum(z, 0),
    "plateau": lambda z: np.minimum(z, 0),
    "parabola": np.square,
    "sigmoid": lambda z: np.tanh(3 * z),
    "step": lambda z: (z > 0) * 1.0,
}


@dataclass(frozen=True)
class Term:
    """A line or a curve in one exposure, or the product of two."""

    shape: str
    exposures: tuple[int, ...]
    turn: float = 0.0
    coefficient: float = 1.0

    def __call__(self, z: Array) -> Array:
        columns = z[:, list(self.exposures)]
        if self.shape in _CURVES:
            return self.coefficient * _CURVES[self.shape](columns[:, 0] - self.turn)
        return self.coefficient * columns.prod(axis=1)


@dataclass(frozen=True)
class Truth:
    """A sum of terms, as a function of (rows, p) standardised exposures."""

    kind: str
    terms: tuple[Term, ...]

    def __call__(self, z: Array) -> Array:
        return np.sum([term(z) for term in self.terms], axis=0)

    @property
    def acting(self) -> Array:
        """The positions of the exposures that matter."""
        return np.unique(np.concatenate([term.exposures for term in self.terms]))

    @property
    def pairs(self) -> list[tuple[int, ...]]:
        return [term.exposures for term in self.terms if len(term.exposures) == 2]


def random_truth(rng: np.random.Generator, z: Array) -> Truth:
    """Draw the kind of response, which exposures act, and each one's shape, sign and size."""
    p = z.shape[1]
    kind = str(rng.choice([kind for kind in KINDS if p > 1 or kind != "products"]))
    count = rng.integers(1 + (kind == "products"), min(MOST_FEW, p) + 1)
    if kind.startswith("many"):
        count = rng.integers((p + 1) // 2, p + 1)
    acting = [int(j) for j in rng.permutation(p)[:count]]
    shapes = ["line"] * count
    if kind.endswith("curves"):
        shapes = rng.choice([*_CURVES, "line"], count).tolist()
        shapes[0] = str(rng.choice([*_CURVES]))
        # Related chemicals may all bend alike, and their bends then add up in the overall effect.
        if rng.random() < 0.5:
            shapes = shapes[:1] * count
    parts: list[tuple[str, tuple[int, ...]]] = [
        (shape, (j,)) for shape, j in zip(shapes, acting, strict=True)
    ]
    if kind == "products":
        parts += [("product", (acting[0], j)) for j in acting[1 : rng.integers(2, count + 1)]]
    # Some mixtures are mostly harmful, and in others the signs are mixed.
    harmful = rng.uniform(0.5, 1.0)
    terms = []
    for shape, exposures in parts:
        turn = float(np.quantile(z[:, exposures[0]], rng.uniform(0.25, 0.75)))
        spread = Term(shape, exposures, turn)(z).std()
        if spread == 0:  # ties leave nobody on one side of the turn
            shape, exposures, spread = "line", exposures[:1], z[:, exposures[0]].std()
        size = np.exp(rng.uniform(*np.log(SIZES)))
        sign = 1 if rng.random() < harmful else -1
        terms.append(Term(shape, exposures, turn, float(sign * size / spread)))
    return Truth(kind, tuple(terms))
