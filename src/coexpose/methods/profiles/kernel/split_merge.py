"""Splitting a cluster, merging two, or both at once where their number is fixed.

A split is proposed by sequential allocation (after Dahl 2003): the members go to two sides in
growing batches, each by the sides' totals so far. It is guided by a launch state (after Jain and
Neal 2004), which comes from a few restricted scans that never see the present split. New
parameters are then proposed by `weigh`.
"""

import math

from numpy.random import Generator

from coexpose.arrays import Array
from coexpose.methods.profiles.kernel.clusters import add, copy, dot, exchange, pick, realise, weigh
from coexpose.methods.profiles.kernel.collapsed import correction, enter, enter_all, sharpening
from coexpose.methods.profiles.kernel.layout import (
    BLEND,
    EXPOSURE,
    GUIDE,
    HALF,
    MERGED,
    SCORE,
    SIZE,
    Clusters,
    Effect,
    Profile,
    inlined,
    lean,
)
from coexpose.methods.profiles.kernel.weights import log_partition_prior

MOST_LAUNCH_SCANS = 8
OUTCOME_EMPHASIS = 10.0
SUREST = 14.0  # log odds of a side; the guides have thinner tails than the posterior


@lean
def _line_up(rng: Generator, labels: Array, a: int, b: int, apart: bool, members: Array) -> int:
    """The members of a and b in random order; if `apart`, one of a and then one of b lead."""
    size = 0
    for i in range(len(labels)):
        members[size] = i
        size += (labels[i] == a) | (labels[i] == b)
    for place in range(size - 1):
        other = place + pick(rng, size - place)
        while apart and place < 2 and labels[members[other]] != (b if place else a):
            other = place + pick(rng, size - place)
        members[place], members[other] = members[other], members[place]
    return size


@lean
def _allocate(
    rng: Generator,
    profile: Profile,
    effect: Effect,
    clusters: Clusters,
    whole: int,
    members: Array,
    sides: Array,
    given: bool,
    floor: float,
) -> float:
    """Allocate `members` to the rows from HALF, and return the log probability of that split.

    If `given`, the split is the present one. It is abandoned once it falls below `floor`.
    """
    totals, labels, size = clusters.totals, clusters.labels, len(members)
    contrast, blend = clusters.natural[HALF], len(totals) + BLEND
    launch_scans = pick(rng, MOST_LAUNCH_SCANS + 1)
    # Half of the time the outcome leads the first scan, to find splits that it alone shows.
    emphasis = OUTCOME_EMPHASIS if launch_scans and rng.random() < 0.5 else 1.0
    trust = rng.random() ** 2
    # Half of the time the first side starts out like the whole, so that the second stays small.
    lead = size ** -rng.random() if rng.random() < 0.5 else 0.0
    for k in range(totals.shape[1]):
        totals[GUIDE, k], totals[GUIDE + 1, k] = lead * totals[whole, k], 0.0
    log_chance = 0.0
    for turn in range(launch_scans + 1):
        last = turn == launch_scans
        for side in range(2):
            if turn:
                copy(totals[HALF + side], totals[GUIDE + side])
            copy(clusters.features[members[side]], totals[HALF + side])
            sides[side] = side
        start, chance = 2, 1.0
        while start < size:
            stop = min(size, start + 1 + start // 2) if last or turn == 0 else size
            share = (size - start) / size * (trust if last and turn else 1.0)
            product, both = 1.0, 0.0
            for side in range(2):
                copy(totals[HALF + side], totals[blend])
                add(totals[GUIDE + side], share, totals[blend])
                realise(rng, profile, effect, clusters, blend, turn < 0)
                product, both = product * totals[blend, SIZE], both + totals[blend, SIZE]
                clusters.natural[blend, SIZE] += math.log(totals[blend, SIZE])
                if side:
                    add(clusters.natural[blend], -1.0, contrast)
                else:
                    copy(clusters.natural[blend], contrast)
            sharper = sharpening(clusters.noise, size * product * (contrast[SCORE] / both) ** 2)
            sharper *= 1.0 if turn else emphasis
            contrast[SCORE] *= sharper
            contrast[EXPOSURE] *= sharper
            for place in range(start, stop):
                row = clusters.features[members[place]]
                second = 1 / (1 + math.exp(min(max(dot(row, contrast), -SUREST), SUREST)))
                if last and given:
                    side = int(labels[members[place]] != labels[members[0]])
                else:
                    side = int(rng.random() < second)
                sides[place] = side
                add(row, 1.0, totals[HALF + side])
                if last:
                    chance *= second if side else 1 - second
                    if chance < 1e-200:
                        log_chance, chance = log_chance + math.log(chance), 1.0
            log_chance, chance, start = log_chance + math.log(chance), 1.0, stop
            if log_chance < floor:
                break
    return log_chance


@inlined
def split_or_merge(
    rng: Generator,
    profile: Profile,
    effect: Effect,
    clusters: Clusters,
    count: int,
    fixed: bool,
    alpha: float,
    sizes: Array,
    people: Array,
) -> int:
    """One proposal. Returns the number of clusters, whose natural parameters are then stale."""
    totals, values, labels = clusters.totals, clusters.values, clusters.labels
    members, sides = people[0], people[1]
    merge = fixed or rng.random() < 0.5
    split = fixed or not merge
    if merge and count < 2:
        return count
    sizes = sizes[: count + (not merge)]
    sizes[len(sizes) - 1] = 0.0
    for c in range(count):
        sizes[c] = totals[c, SIZE]
    ratio = rng.standard_exponential() - log_partition_prior(fixed, sizes, alpha)
    enter_all(clusters, count)
    ratio -= correction(clusters)

    kept, freed, size = -1, count, 0
    if merge:
        kept = pick(rng, count)
        freed = (kept + 1 + pick(rng, count - 1)) % count
        copy(totals[kept], totals[MERGED])
        add(totals[freed], 1.0, totals[MERGED])
        values[MERGED, 0] = values[kept, 0]
        for row in (kept, freed, MERGED):
            weight = weigh(rng, profile, effect, clusters, row, row < 0)
            sign = 1.0 if row < 0 else -1.0
            ratio += sign * weight
            enter(clusters, row, sign)
        both = totals[MERGED, SIZE]
        ratio += math.log(count * sizes[kept] * sizes[freed] / (both * (both - 1)))
        sizes[kept], sizes[freed] = both, 0.0
        if not split:
            ratio += log_partition_prior(fixed, sizes, alpha) + correction(clusters)
            if not ratio > 0:  # the chance of the reverse split can only lower it
                return count
        size = _line_up(rng, labels, kept, freed, merge, members)
        floor = -math.inf if split else -ratio
        whole = MERGED + 0 * size
        ratio += _allocate(
            rng, profile, effect, clusters, whole, members[:size], sides, merge, floor
        )

    parent = -1
    if split:
        parent = (freed + 1 + pick(rng, len(sizes) - 1)) % len(sizes)
        if sizes[parent] < 2:
            return count
        whole = MERGED if parent == kept else parent
        size = _line_up(
            rng, labels, parent, freed if parent == kept else parent, not split, members
        )
        ratio -= _allocate(
            rng, profile, effect, clusters, whole, members[:size], sides, not split, -math.inf
        )
        values[HALF, 0] = values[HALF + 1, 0] = values[whole, 0]
        for row in (whole, HALF, HALF + 1):
            weight = weigh(rng, profile, effect, clusters, row, row != whole)
            sign = -1.0 if row == whole else 1.0
            ratio += sign * weight
            enter(clusters, row, sign)
        sizes[parent], sizes[freed] = totals[HALF, SIZE], totals[HALF + 1, SIZE]
        ratio -= math.log(len(sizes) * sizes[parent] * sizes[freed] / (size * (size - 1)))
        ratio += log_partition_prior(fixed, sizes, alpha) + correction(clusters)
    if not ratio > 0:
        return count

    if merge:
        for i in range(len(labels)):
            labels[i] = kept if labels[i] == freed else labels[i]
        copy(totals[MERGED], totals[kept])
        copy(values[MERGED], values[kept])
    if not split:
        exchange(clusters, freed, count - 1)
        return count - 1
    for place in range(size):
        labels[members[place]] = freed if sides[place] else parent
    for side, c in enumerate((parent, freed)):
        copy(totals[HALF + side], totals[c])
        copy(values[HALF + side], values[c])
    return len(sizes)
