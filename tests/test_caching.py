import os
from pathlib import Path

import numba
import pytest

from coexpose import caching


@pytest.mark.parametrize("read_only", [False, True])
def test_compiled_code_gets_a_private_folder_only_where_it_has_no_other(read_only, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("NUMBA_CACHE_DIR", "")
        patch.setattr(caching, "_writable", lambda folder: not read_only)
        caching.provide_cache()
        folder, seen = os.environ["NUMBA_CACHE_DIR"], numba.config.CACHE_DIR
    numba.core.config.reload_config()
    assert bool(folder) == read_only
    if read_only:
        assert seen == folder
        assert os.name == "nt" or Path(folder).stat().st_mode & 0o077 == 0
