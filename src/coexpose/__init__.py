"""Health effects of exposure mixtures.

Describe the data once with `Study`, fit it with any method, and read the fit's tables and plots.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Public names load on first use, so that `import coexpose` does not wait for pandas and Numba.
_MODULES = {
    "errors": ["CoexposeWarning", "ConvergenceWarning", "InputError"],
    "composite.compare": ["compare"],
    "data.lags": ["Curve", "Lagged", "Lags"],
    "data.reading": ["read"],
    "data.series": ["Series"],
    "data.study": ["Study"],
    "data.terms": [
        "Binary",
        "Category",
        "Flag",
        "Numeric",
        "Smooth",
        "Spline",
        "Survey",
        "Survival",
    ],
    "data.weather": ["WeatherTypes"],
    "imputation.copies": ["impute"],
    "lab.children": ["demo_children"],
    "lab.scenarios": ["Scenario"],
    "lab.simulation": ["simulate"],
    "loading": ["load"],
    "methods.bkmr": ["BkmrPrior", "bkmr"],
    "methods.copula": ["CopulaPrior", "copula"],
    "methods.gam": ["GamPrior", "gam", "simulate_series"],
    "methods.linear": ["linear"],
    "methods.npb": ["NpbPrior", "npb"],
    "methods.plsi": ["plsi"],
    "methods.profiles": ["ExcessHazardPrior", "ProfilesPrior", "excess_hazard", "profiles"],
    "methods.qgcomp": ["qgcomp"],
    "methods.wqs": ["wqs"],
    "reporting": ["report"],
    "results.fit": ["Fit"],
    "results.tables": ["RiskBy"],
    "sampling.parallel": ["cluster"],
    "synthetic": ["demo_cohort"],
    "synthetic_miners": ["demo_miners"],
    "synthetic_series": ["demo_series"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coexpose' has no attribute {name!r}")
    return getattr(importlib.import_module(f"coexpose.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


if TYPE_CHECKING:
    pass
