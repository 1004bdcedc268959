"""Opening a saved fit."""

import importlib
import os

from coexpose.methods import METHODS
from coexpose.results.fit import Fit
from coexpose.storage.netcdf import read_record


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a file written by `fit.save`. No code in the file is run."""
    # Importing a method registers its records.
    for method in METHODS:
        importlib.import_module(f"coexpose.methods.{method}")
    importlib.import_module("coexpose.imputation.fit")
    importlib.import_module("coexpose.composite.comparison")
    importlib.import_module("coexpose.lab.result")
    return read_record(path, "fit", Fit)
