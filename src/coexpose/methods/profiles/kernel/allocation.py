"""Moving people one at a time: among the clusters, and into or out of a cluster of their own."""

import math

import numpy as np
from numpy.random import Generator

from coexpose.arrays import Array
from coexpose.methods.profiles.kernel.clusters import add, copy, dot, exchange, pick, realise, weigh
from coexpose.methods.profiles.kernel.layout import (
    SIZE,
    Clusters,
    Effect,
    Profile,
    compiled,
    inlined,
    lean,
)

CHUNK = 256  # people at a time, whose densities stay in the cache
_TAYLOR = tuple(1 / math.factorial(k) for k in range(12, -1, -1))


@lean
def exp_below_zero(x: float) -> float:
    """exp(x) to nine digits, and 0 below -40. Unlike the library's, it is vectorised."""
    small, result = max(x, -40.0) / 64, 0.0
    for coefficient in _TAYLOR:
        result = result * small + coefficient
    for _ in range(6):
        result *= result
    return result if x > -40 else 0.0


@compiled
def allocate(rng: Generator, clusters: Clusters, weights: Array) -> None:
    """A Gibbs pass over everyone, given the parameters. Nobody leaves a cluster empty.

    Of the totals, only the sizes are kept up to date.
    """
    count, labels, totals = len(weights), clusters.labels, clusters.totals
    room, top, height = np.empty(count * CHUNK), np.empty(CHUNK), np.empty(CHUNK)
    for start in range(0, len(labels), CHUNK):
        rows = min(CHUNK, len(labels) - start)
        density = room[: count * rows].reshape((count, rows))
        np.dot(clusters.natural[:count], clusters.features[start : start + rows].T, density)
        for i in range(rows):
            top[i], height[i] = -math.inf, 0.0
        for c in range(count):
            for i in range(rows):
                top[i] = density[c, i] if density[c, i] > top[i] else top[i]
        for c in range(count):
            weight = weights[c]
            for i in range(rows):
                height[i] += weight * exp_below_zero(density[c, i] - top[i])
                density[c, i] = height[i]
        for i in range(rows):
            top[i], height[i] = 0.0, height[i] * rng.random()
        for c in range(count - 1):
            for i in range(rows):
                top[i] += density[c, i] <= height[i]
        for i in range(rows):
            old = labels[start + i]
            if totals[old, SIZE] > 1:
                new = labels[start + i] = int(top[i])
                totals[old, SIZE] -= 1
                totals[new, SIZE] += 1


@inlined
def birth_or_death(
    rng: Generator,
    profile: Profile,
    effect: Effect,
    clusters: Clusters,
    count: int,
    alpha: float,
    room: Array,
) -> int:
    """Propose that someone founds a cluster, or that someone alone joins one. Returns the count."""
    labels, totals = clusters.labels, clusters.totals
    n, alone = len(labels), 0
    for c in range(count):
        alone += totals[c, SIZE] == 1
    birth, i = rng.random() < 0.5, 0
    if birth:
        i = pick(rng, n)
        if totals[labels[i], SIZE] == 1:
            return count
        alone += 1 + (totals[labels[i], SIZE] == 2)
    elif alone == 0:
        return count
    else:
        chosen, c = pick(rng, alone), -1
        while chosen >= 0:
            c += 1
            chosen -= totals[c, SIZE] == 1
        while labels[i] != c:
            i += 1
    row, own = clusters.features[i], int(labels[i])

    top, mixture = -math.inf, 0.0
    for c in range(count):
        room[c] = dot(row, clusters.natural[c]) if birth or c != own else -math.inf
        top = max(top, room[c])
    for c in range(count):
        mixture += (totals[c, SIZE] - (c == own)) * math.exp(room[c] - top)
        room[c] = mixture
    if birth:
        copy(row, totals[count])
    ratio = weigh(rng, profile, effect, clusters, count if birth else own, birth)
    ratio += math.log(alpha * n / (mixture * alone)) - top
    if not (ratio if birth else -ratio) + rng.standard_exponential() > 0:
        return count
    if birth:
        add(row, -1.0, totals[own])
        labels[i] = count
        realise(rng, profile, effect, clusters, count, birth)
        return count + 1
    height, c = rng.random() * mixture, 0
    while room[c] <= height:
        c += 1
    add(row, 1.0, totals[c])
    labels[i] = c
    exchange(clusters, own, count - 1)
    return count - 1
