"""Smoothing-spline ANOVA: a slope and a curve for each exposure, and a surface for each pair.

The samplers use it to calibrate their effects, and to model unequal variances.
"""
