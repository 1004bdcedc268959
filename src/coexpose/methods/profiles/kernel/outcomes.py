"""The outcome's parameters given the partition, and the two features that follow from them."""

import math

import numpy as np
from numpy.random import Generator

from coexpose.arrays import Array
from coexpose.methods.profiles.kernel.clusters import add, copy, dot
from coexpose.methods.profiles.kernel.collapsed import BASE, PRECISION, SHAPE
from coexpose.methods.profiles.kernel.effects import log_effect_prior, log_t, weigh_effect
from coexpose.methods.profiles.kernel.layout import (
    EFFECT,
    EXCESS,
    EXPOSURE,
    GAUSSIAN,
    SCORE,
    T_DF,
    WEIBULL,
    Clusters,
    Effect,
    OutcomeArrays,
    compiled,
    lean,
)
from coexpose.numerics.polya_gamma import polya_gamma
from coexpose.numerics.small_matrices import cholesky, solve_lower, solve_upper


@lean
def _t_precision(rng: Generator, value: float, scale: float) -> float:
    """The precision of the normal behind a t prior, given its value."""
    return 2 * rng.standard_gamma((T_DF + 1) / 2) / (T_DF * scale**2 + value**2)


@compiled
def update_quadratic(
    rng: Generator,
    outcome: OutcomeArrays,
    effect: Effect,
    clusters: Clusters,
    count: int,
    beta: Array,
    nuisance: Array,
) -> None:
    """Gaussian or binary: the weights, then all effects and coefficients in one normal draw."""
    x, y, features, labels = outcome.x, outcome.y, clusters.features, clusters.labels
    n, q = x.shape
    theta, gaussian = clusters.values[:count, EFFECT], outcome.family == GAUSSIAN
    cross, gram, pull = np.zeros((count, q)), np.zeros((q, q)), np.zeros((1, q))[0]
    sums = np.zeros((count, 2))
    average = 0.0  # a Gaussian outcome's precision
    if gaussian:
        squares = 0.0
        for i in range(n):
            squares += outcome.precision[i] * (y[i] - theta[labels[i]] - dot(x[i], beta)) ** 2
        average = rng.standard_gamma(outcome.gamma[0, 0] + n / 2)
        average /= outcome.gamma[0, 1] + squares / 2
        nuisance[0] = 1 / math.sqrt(average)
        for j in range(q):
            add(outcome.gram[j], average, gram[j])
    for i in range(n):
        c, weight = labels[i], average * outcome.precision[i]
        score = weight * y[i]
        if not gaussian:
            weight = polya_gamma(rng, outcome.offset[i] + theta[c] + dot(x[i], beta))
            score = y[i] - 0.5 - weight * outcome.offset[i]
            for j in range(q):
                add(x[i], weight * x[i, j], gram[j])
        features[i, SCORE], features[i, EXPOSURE] = score, weight
        sums[c, 0] += score
        sums[c, 1] += weight
        add(x[i], weight, cross[c])
        add(x[i], score, pull)

    for c in range(count):  # integrate the effects out
        sums[c, 1] += _t_precision(rng, theta[c], effect.scale)
        add(cross[c], -sums[c, 0] / sums[c, 1], pull)
        for j in range(q):
            add(cross[c], -cross[c, j] / sums[c, 1], gram[j])
    for j in range(q):
        gram[j, j] += _t_precision(rng, beta[j], outcome.coefficient_scale)
    cholesky(gram)
    solve_lower(gram, pull)
    for j in range(q):
        beta[j] = pull[j] + rng.standard_normal()
    solve_upper(gram, beta)
    for c in range(count):
        error = math.sqrt(sums[c, 1]) * rng.standard_normal()
        theta[c] = (sums[c, 0] - dot(cross[c], beta) + error) / sums[c, 1]
    squares = 0.0
    for i in range(n):
        features[i, SCORE] -= features[i, EXPOSURE] * dot(x[i], beta)
        squares += features[i, SCORE] ** 2 / outcome.precision[i]
    if gaussian and effect.supervised:
        noise = clusters.noise
        noise[SHAPE], noise[PRECISION] = outcome.gamma[0, 0] + n / 2, average
        noise[BASE] = outcome.gamma[0, 1] + squares / average**2 / 2


@lean
def _expect(
    outcome: OutcomeArrays, labels: Array, beta: Array, nuisance: Array, people: Array, sums: Array
) -> None:
    """Expected events at theta = 0: each person's, and each cluster's with the unexposed last."""
    for c in range(len(sums)):
        sums[c] = 0.0
    for i in range(len(people)):
        if outcome.family == EXCESS:
            expected = dot(outcome.times[i], nuisance)
            if len(beta):
                expected *= math.exp(dot(outcome.x[i], beta))
        else:
            expected = math.exp(outcome.offset[i] + dot(outcome.x[i], beta))
        if outcome.family == WEIBULL:
            began, ended = outcome.times[i, 0], outcome.times[i, 1]
            expected *= math.exp(nuisance[0] * ended) - math.exp(nuisance[0] * began)
        people[i] = expected
        sums[labels[i] if i < len(labels) else len(sums) - 1] += expected


@compiled
def _draw_baseline(
    rng: Generator, outcome: OutcomeArrays, labels: Array, theta: Array, beta: Array, rates: Array
) -> None:
    room = np.zeros((2, max(len(theta), len(rates))))
    ratios, at_risk = room[0], room[1]
    for c in range(len(theta)):
        ratios[c] = math.exp(theta[c])
    for i in range(len(outcome.y)):
        ratio = ratios[labels[i]] if i < len(labels) else 1.0
        if len(beta):
            ratio *= math.exp(dot(outcome.x[i], beta))
        add(outcome.times[i], ratio, at_risk)
    for k in range(len(rates)):
        shape, rate = outcome.gamma[k, 0] + outcome.events[k], outcome.gamma[k, 1] + at_risk[k]
        rates[k] = max(rng.standard_gamma(shape), 1e-200) / rate


@lean
def _trade_level(
    rng: Generator,
    outcome: OutcomeArrays,
    effect: Effect,
    theta: Array,
    rates: Array,
    events: float,
    expected: float,
) -> float:
    """Raise the baseline and lower every ratio by one factor, which it returns.

    Only the unexposed (their `events`, and those `expected`) and the priors tell the two apart.
    """
    for k in range(len(rates)):
        events += outcome.gamma[k, 0]
        expected += outcome.gamma[k, 1] * rates[k]
    step = 2.4 / math.sqrt(1 + events) * rng.standard_normal()
    ratio = events * step - expected * math.expm1(step) + rng.standard_exponential()
    for c in range(len(theta)):
        ratio += log_effect_prior(effect, theta[c] - step) - log_effect_prior(effect, theta[c])
    if not ratio > 0:
        return 1.0
    for c in range(len(theta)):
        theta[c] -= step
    for k in range(len(rates)):
        rates[k] *= math.exp(step)
    return math.exp(step)


@compiled
def update_exponential(
    rng: Generator,
    outcome: OutcomeArrays,
    effect: Effect,
    clusters: Clusters,
    count: int,
    beta: Array,
    nuisance: Array,
) -> None:
    """Counts or survival. The coefficients walk with each cluster's expected events held fixed."""
    y, labels, theta = outcome.y, clusters.labels, clusters.values[:count, EFFECT]
    q, weibull = len(beta), outcome.family == WEIBULL
    people, sums = np.empty((2, len(y))), np.zeros((3, count + 1))
    events, now = sums[2], 0
    for i in range(len(y)):
        if y[i] > 0:
            events[labels[i] if i < len(labels) else count] += y[i]
    if outcome.family == EXCESS:
        _draw_baseline(rng, outcome, labels, theta, beta, nuisance)
    _expect(outcome, labels, beta, nuisance, people[0], sums[0])

    if q or weibull:
        room = np.zeros((3, q + 1 + len(nuisance)))
        step, new_beta, new_nuisance = room[0], room[1, :q], room[2, : len(nuisance)]
        # Steps of many lengths, so that none has to be tuned.
        length = math.exp(0.8 * rng.standard_normal()) * 2 / math.sqrt(q + weibull)
        for j in range(q + 1):
            add(outcome.steps[j], length * rng.standard_normal(), step)
        ratio, scale = rng.standard_exponential(), outcome.coefficient_scale
        for j in range(q):
            new_beta[j] = beta[j] + step[j]
            ratio += log_t(new_beta[j], scale) - log_t(beta[j], scale)
        copy(nuisance, new_nuisance)
        change = 0.0
        if weibull:
            change = nuisance[0] * math.expm1(step[q])
            new_nuisance[0] += change
            ratio += outcome.gamma[0, 0] * step[q] - outcome.gamma[0, 1] * change
        for i in range(len(y)):
            if y[i] > 0:
                ratio += y[i] * dot(outcome.x[i], step)
                if weibull:
                    ratio += step[q] + change * outcome.times[i, 1]
        _expect(outcome, labels, new_beta, new_nuisance, people[1], sums[1])
        ratio -= sums[1, count] - sums[0, count]
        for c in range(count):
            shift = math.log(sums[0, c] / sums[1, c])
            ratio += events[c] * shift + log_effect_prior(effect, theta[c] + shift)
            ratio -= log_effect_prior(effect, theta[c])
        if ratio > 0:
            now = 1
            copy(new_beta, beta)
            copy(new_nuisance, nuisance)
            for c in range(count):
                theta[c] += math.log(sums[0, c] / sums[1, c])

    for c in range(count):
        ratio, proposed = rng.standard_exponential(), theta[c]
        for turn in range(2):
            weight, proposed = weigh_effect(
                rng, effect, events[c], sums[now, c], proposed, turn > 0
            )
            ratio += weight if turn else -weight
        if ratio > 0:
            theta[c] = proposed
    level = 1.0
    if outcome.family == EXCESS:
        level = _trade_level(rng, outcome, effect, theta, nuisance, events[count], sums[now, count])
    for i in range(len(labels)):
        clusters.features[i, SCORE], clusters.features[i, EXPOSURE] = y[i], level * people[now, i]
