"""The methods. Each is a folder, whose `api.py` has its function and whose `fit.py` its result.

One that takes a `Study` also has an `options.py`, which is quick to import. See `registry.py`.
"""
