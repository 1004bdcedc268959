import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from coexpose import caching


@pytest.mark.parametrize("read_only", [False, True])
def test_compiled_code_gets_a_private_folder_only_where_it_has_no_other(read_only, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("NUMBA_CACHE_DIR", "")
        patch.setattr(caching, "_writable", lambda folder: not read_only)
        caching._provide_folder()
        folder, seen = os.environ["NUMBA_CACHE_DIR"], numba.config.CACHE_DIR
    numba.core.config.reload_config()
    assert bool(folder) == read_only
    if read_only:
        assert seen == folder
        assert os.name == "nt" or Path(folder).stat().st_mode & 0o077 == 0


MODULES = {
    "constant": "STEP = 1",
    "callee": """
from numba import njit
from coexpose.constant import (
    STEP,
)
@njit(cache=True)
def step(x):
    return x + STEP
""",
    "caller": """
from numba import njit
from coexpose.callee import step
@njit(cache=True)
def twice(x):
    return step(step(x))
""",
    "bystander": "",
}
RUN = "from coexpose.caller import twice; print(twice(0), len(twice.stats.cache_hits))"


@pytest.mark.slow
def test_an_upgrade_never_runs_old_machine_code(tmp_path):
    package = tmp_path / "coexpose"
    package.mkdir()
    for name in ("__init__.py", "__init__.pyi", "caching.py"):
        shutil.copy(caching.PACKAGE / name, package)
    for name, source in MODULES.items():
        (package / f"{name}.py").write_text(source)

    def result_and_hits(**changes):
        for name, (old, new) in changes.items():
            (package / f"{name}.py").write_text(MODULES[name].replace(old, new))
        environment = os.environ | {"NUMBA_CACHE_DIR": ""}
        command = [sys.executable, "-B", "-c", RUN]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert result_and_hits() == ["2", "0"]
    assert result_and_hits(bystander=("", "EDITED = True")) == ["2", "1"]
    assert result_and_hits(callee=("x + STEP", "x - STEP")) == ["-2", "0"]
    assert result_and_hits(constant=("1", "5")) == ["-10", "0"]
    assert len(list(package.glob("__pycache__/caller.*"))) == 1
