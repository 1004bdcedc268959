"""One cluster: its weight in a Metropolis-Hastings ratio, its parameters, and its row."""

import math

from numpy.random import Generator

from coexpose.arrays import Array
from coexpose.methods.profiles.kernel.effects import cumulant, effect_mode, weigh_effect
from coexpose.methods.profiles.kernel.layout import (
    EFFECT,
    EXPOSURE,
    MEANS,
    MERGED,
    SCORE,
    SIZE,
    Clusters,
    Effect,
    Profile,
    inlined,
    lean,
)
from coexpose.methods.profiles.kernel.normals import (
    either,
    realise_independent,
    realise_joint,
    weigh_independent,
    weigh_joint,
)


@lean
def pick(rng: Generator, count: int) -> int:
    return int(rng.random() * count)


@lean
def copy(source: Array, target: Array) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@lean
def add(source: Array, times: float, target: Array) -> None:
    for k in range(len(source)):
        target[k] += times * source[k]


@lean
def dot(first: Array, second: Array) -> float:
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@lean
def _weigh_table(profile: Profile, rho: float, totals: Array, t: int) -> tuple[float, float]:
    """`either` for a table, whose levels have a Dirichlet prior when on."""
    prior, seen, on, off = 0.0, 0.0, 0.0, 0.0
    for k in range(profile.edges[t], profile.edges[t + 1]):
        prior += profile.dirichlet
        if totals[k] > 0:
            seen += totals[k]
            on += math.lgamma(profile.dirichlet + totals[k]) - math.lgamma(profile.dirichlet)
            off += totals[k] * profile.background[k]
    return either(rho, on + math.lgamma(prior) - math.lgamma(prior + seen), off)


@lean
def weigh(
    rng: Generator, profile: Profile, effect: Effect, clusters: Clusters, c: int, fresh: bool
) -> float:
    """Log of prior x likelihood / proposal for cluster c, at its values or at `fresh` ones."""
    totals, values, rho = clusters.totals[c], clusters.values[c], clusters.rho
    if profile.joint:
        weight = weigh_joint(rng, profile, rho, clusters.room, totals, values, fresh)
    else:
        weight = weigh_independent(rng, profile, rho, totals, values, fresh)
    d = len(profile.mean)
    for t in range(len(profile.edges) - 1):
        evidence, on = _weigh_table(profile, rho[d + t], totals, t)
        weight += evidence
        if fresh:
            values[MEANS + 3 * d + t] = on == 1 or rng.random() < on
    if effect.supervised:
        a, b = totals[SCORE], totals[EXPOSURE]
        more, values[EFFECT] = weigh_effect(rng, effect, a, b, values[EFFECT], fresh)
        weight += more
    return weight


@inlined
def renew(rng: Generator, profile: Profile, effect: Effect, clusters: Clusters, c: int) -> None:
    """An independence proposal for all that `weigh` does not integrate out."""
    copy(clusters.totals[c], clusters.totals[MERGED])
    clusters.values[MERGED, EFFECT] = clusters.values[c, EFFECT]
    ratio = rng.standard_exponential()
    for row in (c, MERGED):
        weight = weigh(rng, profile, effect, clusters, row, row != c)
        ratio += -weight if row == c else weight
    if ratio > 0:
        copy(clusters.values[MERGED], clusters.values[c])


@lean
def realise(
    rng: Generator, profile: Profile, effect: Effect, clusters: Clusters, c: int, drawn: bool
) -> None:
    """Write cluster c's natural parameters.

    If `drawn`, what `weigh` integrates out is drawn from its conditional distribution.
    Otherwise they are typical values, a function of the totals alone, to guide a split.
    """
    totals, values, natural = clusters.totals[c], clusters.values[c], clusters.natural[c]
    natural[SIZE] = natural[SCORE] = natural[EXPOSURE] = 0.0
    if effect.supervised:
        theta = values[EFFECT] if drawn else effect_mode(effect, totals[SCORE], totals[EXPOSURE])[0]
        natural[SCORE], natural[EXPOSURE] = theta, -cumulant(effect, theta)
    if profile.joint:
        realise_joint(rng, profile, clusters.room, totals, values, natural, drawn)
    else:
        realise_independent(rng, profile, clusters.rho, totals, values, natural, drawn)
    d = len(profile.mean)
    for t in range(len(profile.edges) - 1):
        rho, total = clusters.rho[d + t], 0.0
        on = rho == 1 or not drawn or rng.random() < _weigh_table(profile, rho, totals, t)[1]
        values[MEANS + 3 * d + t] = on
        for k in range(profile.edges[t], profile.edges[t + 1]):
            shape = profile.dirichlet + totals[k]
            natural[k] = max(rng.standard_gamma(shape), 1e-300) if drawn else shape
            total += natural[k]
        for k in range(profile.edges[t], profile.edges[t + 1]):
            natural[k] = math.log(natural[k] / total) if on else profile.background[k]


@lean
def exchange(clusters: Clusters, a: int, b: int) -> None:
    """Two clusters change places, with their members and parameters."""
    labels = clusters.labels
    for i in range(len(labels)):
        labels[i] += (b - a) * (int(labels[i] == a) - int(labels[i] == b))
    for table in (clusters.totals, clusters.natural, clusters.values):
        for k in range(table.shape[1]):
            table[a, k], table[b, k] = table[b, k], table[a, k]


@lean
def add_up(clusters: Clusters, count: int) -> None:
    for c in range(count):
        for k in range(clusters.totals.shape[1]):
            clusters.totals[c, k] = 0.0
    for i in range(len(clusters.labels)):
        add(clusters.features[i], 1.0, clusters.totals[clusters.labels[i]])
