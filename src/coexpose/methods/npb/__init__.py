"""Nonparametric Bayes shrinkage (Herring 2010), with and without pairwise products."""
