"""A cluster's effect on the outcome, theta, given the totals a and b of its members."""

import math

from numpy.random import Generator

from coexpose.methods.profiles.kernel.layout import T_DF, Effect, lean

_LOG_T = math.lgamma((T_DF + 1) / 2) - math.lgamma(T_DF / 2) - math.log(T_DF * math.pi) / 2


@lean
def log_t(x: float, scale: float) -> float:
    return _LOG_T - math.log(scale) - (T_DF + 1) / 2 * math.log1p((x / scale) ** 2 / T_DF)


@lean
def log_effect_prior(effect: Effect, theta: float) -> float:
    mean, variance = effect.excess_mean, effect.excess_variance
    if variance == 0:
        return log_t(theta, effect.scale)
    above_minus_one = math.erfc(-(1 + mean) / math.sqrt(2 * variance)) / 2
    height = math.log(above_minus_one * math.sqrt(2 * math.pi * variance))
    return theta - (math.expm1(theta) - mean) ** 2 / (2 * variance) - height


@lean
def cumulant(effect: Effect, theta: float) -> float:
    return math.exp(theta) if effect.exponential else theta * theta / 2


@lean
def effect_mode(effect: Effect, a: float, b: float) -> tuple[float, float]:
    """Roughly where theta's posterior peaks, and its curvature there."""
    variance = effect.excess_variance
    if variance > 0:
        slope = b - (1 + effect.excess_mean) / variance
        ratio = 2 * (a + 1) / (slope + math.sqrt(slope * slope + 4 * (a + 1) / variance))
        return math.log(ratio), a + 1 + ratio * ratio / variance
    theta = math.log((a + 0.5) / (b + 0.1)) if effect.exponential else a / (b + 0.1)
    curvature = 1.0
    for _ in range(3):
        pull = T_DF / (T_DF * effect.scale**2 + theta * theta)
        bend = b * math.exp(theta) if effect.exponential else b
        curvature = bend + pull
        step = (a - (bend if effect.exponential else b * theta) - pull * theta) / curvature
        theta += min(step, 2.0) if effect.exponential else step
    return theta, curvature


@lean
def weigh_effect(
    rng: Generator, effect: Effect, a: float, b: float, theta: float, fresh: bool
) -> tuple[float, float]:
    """Log of prior x likelihood / proposal, at `theta` or at a fresh proposal; and that theta."""
    mode, curvature = effect_mode(effect, a, b)
    scale = 1 / math.sqrt(curvature)
    if fresh:
        spread = math.sqrt(T_DF / 2 / rng.standard_gamma(T_DF / 2))
        theta = mode + scale * spread * rng.standard_normal()
    posterior = log_effect_prior(effect, theta) + a * theta - b * cumulant(effect, theta)
    return posterior - log_t(theta - mode, scale), theta
