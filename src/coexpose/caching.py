"""Where compiled code is kept, and when it is out of date.

Numba compiles a function again only when its own file changes. But the machine code also holds the
functions and constants of other files, and pip leaves it behind on an upgrade. So each module's
code is kept in a folder that is named after its source and that of every module that it imports.
"""

import atexit
import hashlib
import os
import re
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^[ \t]*(?:from +(\S+) +import +(\([^)]*\)|.*)|import +(.*))", re.MULTILINE)


def provide_cache() -> None:
    """Called once, as the package loads. It does not load Numba, which is slow."""
    _provide_folder()
    sys.meta_path.insert(0, _ImportWatcher())


def _provide_folder() -> None:
    """Numba tries the package's folder, then the user's cache. With neither, it fails to import."""
    own = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    if os.environ.get("NUMBA_CACHE_DIR") or _writable(PACKAGE) or _writable(own):
        return
    # A new, private folder: Numba runs what it finds in its cache.
    folder = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="coexpose-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if "numba" in sys.modules:
        sys.modules["numba"].core.config.reload_config()


def _writable(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return os.access(nearest, os.W_OK)


class _ImportWatcher:
    """Sees each of our modules just before it loads, and leaves the loading to Python."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        # This also keeps the source as it was loaded, in case of an upgrade while we run.
        if (file := _file_of(name)) and re.search(r"(from|import) numba\b", _source(file)):
            _key_numba_on_imports()


@cache
def _key_numba_on_imports() -> None:
    """The only use of Numba's internals. Other packages' functions are left as they are."""
    from numba.core.caching import CacheImpl

    usual = CacheImpl.__init__

    def keyed(self: Any, function: Any) -> None:
        usual(self, function)
        if file := _file_of(function.__module__ or ""):
            folder = _folder_for(file, self.locator.get_cache_path())
            self.locator.get_cache_path = lambda: folder

    CacheImpl.__init__ = keyed


@cache
def _folder_for(file: Path, usual: str) -> str:
    """The folder of a module's compiled code. Those of its earlier sources are removed."""
    folder = Path(usual, f"{file.stem}.{source_digest(file)}.numba")
    for earlier in Path(usual).glob(f"{file.stem}.*.numba"):
        if earlier != folder:
            shutil.rmtree(earlier, ignore_errors=True)
    return str(folder)


def source_digest(file: Path) -> str:
    """Changes with the version, this module, and any of ours that it imports at any remove."""
    found = {file}
    waiting = [file]
    while waiting:
        new = _imported_by(waiting.pop()) - found
        found |= new
        waiting += new
    sources = [_source(each) for each in sorted(found | {PACKAGE / "__init__.py"})]
    return hashlib.sha256("\0".join(sources).encode()).hexdigest()[:16]


@cache
def _imported_by(file: Path) -> set[Path]:
    names = []
    for module, items, plain in _IMPORT.findall(_source(file)):
        # An item may be a module too.
        names += [module, *(f"{module}.{item}" for item in re.findall(r"\w+", items))]
        names += re.findall(r"[\w.]+", plain)
        whole_package = "coexpose" in (module, *plain.split()) and items != "__version__"
        if whole_package or module.startswith("."):
            return set(PACKAGE.rglob("*.py"))  # names that only running the code would resolve
    return {found for name in names if (found := _file_of(name))}


def _file_of(module: str) -> Path | None:
    """The source of one of our modules."""
    package, *parts = module.split(".")
    if package != "coexpose" or not parts:
        return None
    path = PACKAGE.joinpath(*parts)
    return next(filter(Path.is_file, [path / "__init__.py", path.with_suffix(".py")]), None)


@cache
def _source(file: Path) -> str:
    return file.read_text(encoding="utf-8")
