"""What turns a method's fit of one complete cohort into the fit of any study.

A method is a `Specification`. `fitting.py` loops over the outcomes, the modifier's levels and the
imputed copies, and calls its `prepare` and its `run` once for each.
"""
