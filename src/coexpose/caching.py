"""A place for compiled code on a machine that offers none, as in a read-only container."""

import atexit
import os
import sys
from pathlib import Path


def provide_cache() -> None:
    """Numba tries the package's folder, then the user's cache. With neither, it fails to import."""
    own = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    if os.environ.get("NUMBA_CACHE_DIR") or _writable(Path(__file__).parent) or _writable(own):
        return
    import shutil
    import tempfile

    # A new, private folder: Numba runs what it finds in its cache.
    folder = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="coexpose-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if "numba" in sys.modules:
        sys.modules["numba"].core.config.reload_config()


def _writable(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return os.access(nearest, os.W_OK)
