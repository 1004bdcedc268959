"""Reading and checking a million rows by 50 columns, against a bare `pandas.read_csv`.

python -m benchmarks.reading [ROWS]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

import coexpose as cx

TARGET = 1.5
EXPOSURES = 44


def write_files(folder, n):
    """By description, a file and the options that pandas needs to read it."""
    rng = np.random.default_rng(1)
    columns = {
        "id": np.arange(n),
        "y": rng.normal(120, 15, n).round(1),
        "age": rng.integers(20, 80, n),
        "sex": pa.array(["female", "male"]).take(rng.integers(0, 2, n)),
        "site": pa.array(["Köln", "Lyon", "Malmö"]).take(rng.integers(0, 3, n)),
        "race": rng.integers(1, 6, n),
    }
    for j in range(EXPOSURES):
        values = (0.01 + rng.lognormal(size=n)).round(4)
        columns[f"z{j}"] = pa.array(values, mask=rng.random(n) < 0.002)
    table = pa.table(columns)
    plain, european, censored = (folder / f"{name}.csv" for name in "abc")
    csv.write_csv(table, plain, csv.WriteOptions(quoting_style="none"))
    european.write_bytes(plain.read_bytes().translate(bytes.maketrans(b",.", b";,")))
    for j in range(5):
        values = columns[f"z{j}"]
        low = values.to_numpy(zero_copy_only=False) < 0.2
        columns[f"z{j}"] = compute.if_else(low, "<0.2", values.cast(pa.string()))
    csv.write_csv(pa.table(columns), censored, csv.WriteOptions(quoting_style="none"))
    return {
        "commas": (plain, {}),
        "semicolons and decimal commas": (european, {"sep": ";", "decimal": ","}),
        "five columns with cells such as <0.2": (censored, {}),
    }


def seconds(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def checked(path):
    return cx.Study(path, "y", "z*", ["age", "sex", "site", "race"], log="z*")


def main(n=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        for path, _ in write_files(Path(folder), 1_000).values():
            checked(path)  # imports are not timed
        for name, (path, options) in write_files(Path(folder), n).items():
            pairs = [
                (seconds(pd.read_csv, path, **options), seconds(checked, path)) for _ in range(7)
            ]
            bare, ours = np.median(pairs, axis=0)
            print(
                f"{name}, {path.stat().st_size / 1e6:.0f} MB: {ours:.2f} s; pandas.read_csv "
                f"{bare:.2f} s; {ours / bare:.2f}x, target at most {TARGET}x",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
