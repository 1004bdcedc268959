"""What the benchmarks share: data, CPU timing, running peers, and the table of ratios."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.linalg import lapack

from coexpose.sampling.parallel import one_blas_thread

SHARED = Path(os.environ.get("COEXPOSE_SHARED", Path(__file__).parents[2] / "shared"))
REAL = SHARED / "data" / "real"
SIMULATED = Path(__file__).parents[1] / "tests" / "data"
ONE_THREAD = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
RECORDED_DPOTRF = 3.7e-3  # seconds at order 800, on the machine of the peers' recorded figures


def cpu_time(function, repeats=1):
    """The median CPU seconds of a call on one BLAS thread, and its last result."""
    seconds = []
    with one_blas_thread():
        for _ in range(repeats):
            began = time.process_time()
            result = function()
            seconds.append(time.process_time() - began)
    return float(np.median(seconds)), result


def megabytes(usage):
    """The peak memory in a `resource` usage record, which macOS gives in bytes and Linux in KiB."""
    return round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def slowest_ess_per_second(fit_with_seed, seeds=(1, 2, 3)):
    """The median over seeds of the smallest bulk ESS per CPU second, warm-up included."""
    rates = []
    for seed in seeds:
        seconds, fit = cpu_time(lambda seed=seed: fit_with_seed(seed))
        rates.append(fit.diagnostics()["ess_bulk"].min() / seconds)
    return float(np.median(rates))


def slowdown():
    """How many times slower this machine is than that of the peers' recorded figures."""
    matrix = np.asfortranarray(np.eye(800) + 1)
    return cpu_time(lambda: lapack.dpotrf(matrix, lower=1), repeats=30)[0] / RECORDED_DPOTRF


def _last_line_as_json(command):
    done = subprocess.run(command, env=ONE_THREAD, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def _succeeds(command):
    return subprocess.run(command, capture_output=True).returncode == 0


def run_r(package, code):
    """The JSON that R code prints last, or None where R or the package is not installed."""
    load = f"suppressMessages(library({package}))"
    if not shutil.which("Rscript") or not _succeeds(["Rscript", "-e", load]):
        return None
    return _last_line_as_json(["Rscript", "-e", load, "-e", code])


def run_python(package, code):
    """As `run_r`, in the interpreter that COEXPOSE_PEER_PYTHON names."""
    python = os.environ.get("COEXPOSE_PEER_PYTHON")
    if not python or not _succeeds([python, "-c", f"import {package}"]):
        return None
    return _last_line_as_json([python, "-c", code])


def show(job, peer, ours, theirs, *, unit, target, recorded=None):
    """Print one comparison. `unit` is "s", where less is better, or a rate such as "ESS/s".

    Where the peer is not installed (`theirs` is None), its `recorded` figure is scaled to this
    machine.
    """
    source = "timed here"
    if theirs is None and recorded is None:
        print(f"{job}: {ours:.3g} {unit}; {peer} is not installed")
        return
    if theirs is None:
        source = "not installed: its recorded figure, scaled by dpotrf"
        theirs = recorded * slowdown() if unit == "s" else recorded / slowdown()
    ratio = theirs / ours if unit == "s" else ours / theirs
    print(
        f"{job}: {ours:.3g} {unit}; {peer} {theirs:.3g} ({source}); "
        f"{ratio:,.1f}x, target {target:,}x",
        flush=True,
    )
