"""Health effects of exposure mixtures.

Describe the data once with `Study`, fit it with any method, and read the fit's tables and plots.
"""

import lazy_loader

from coexpose.caching import provide_cache

__version__ = "0.1.0"

provide_cache()

# __init__.pyi lists the names. Each loads on first use, so that importing does not wait for pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
