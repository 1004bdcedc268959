"""The lab's cost, speed-up and memory: python -m benchmarks.lab [cost|workers|memory]."""

import subprocess
import sys
import time

import coexpose as cx
from benchmarks.timing import show

R_SECONDS = 1300  # the five samplers at the paper's 50,000 iterations, from their cost a sweep
MEMORY = """
import resource, tempfile, coexpose as cx
with tempfile.TemporaryDirectory() as folder:
    cx.simulate(cx.demo_children(), "linear", "lm", {}, checkpoint=folder + "/run", jobs=1)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def cost(replicates=3):
    study = cx.demo_children()
    cx.simulate(study, "null", replicates=1, seed=0, jobs=1)  # loads the compiled code
    table = cx.simulate(study, replicates=replicates, seed=1, jobs=1).table()
    seconds = table["seconds"].groupby("method", sort=False).mean()
    print(seconds.round(3).to_string())
    peers = "bkmr, mmpack and PReMiuM"
    show("One data set", peers, seconds.sum(), None, unit="s", target=108, recorded=R_SECONDS)


def workers(replicates=10):
    """Wall time, with the start of the worker processes."""
    study, methods, seconds = cx.demo_children(), ["npb", "bkmr"], {}
    cx.simulate(study, "null", methods, 1, seed=0, jobs=1)
    for jobs in (1, 2):
        began = time.perf_counter()
        cx.simulate(study, None, methods, replicates, seed=1, jobs=jobs)
        seconds[jobs] = time.perf_counter() - began
    ratio = seconds[1] / seconds[2]
    print(f"One worker {seconds[1]:.1f} s, two {seconds[2]:.1f} s: {ratio:.2f}x, target 1.7x")


def memory():
    for replicates in (20, 2000):
        command = [sys.executable, "-c", MEMORY.format(replicates)]
        peak = float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
        print(f"{replicates:,} replicates: a peak of {peak:.0f} MB")


def main(*parts):
    for part in (cost, workers, memory):
        if not parts or part.__name__ in parts:
            part()


if __name__ == "__main__":
    main(*sys.argv[1:])
