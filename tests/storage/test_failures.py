"""Saved fits when things go wrong: damaged files, failed saves, and prying eyes."""

import json
import os
import pickle
import signal
import stat
import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import coexpose as cx
from coexpose.storage import records
from coexpose.storage.netcdf import read_file, write_record
from coexpose.storage.schema import FORMAT_VERSION

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and signals")


@pytest.fixture(scope="module")
def fit():
    return cx.linear(cx.Study(cx.demo_cohort(60), "sbp", ["lead", "selenium"]))


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_truncated_file(path):
    whole = path.read_bytes()
    for size in (0, 7, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(cx.InputError, match=r"fit\.nc is not a whole coexpose fit"):
            cx.load(path)


def test_one_changed_bit_in_the_data_is_noticed(fit, path):
    content = bytearray(path.read_bytes())
    content[content.index(fit.cohort.y.tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(cx.InputError, match="damaged"):
        cx.load(path)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


FOREIGN = {
    "text": lambda path: path.write_text("a,b\n1,2\n"),
    "netCDF": lambda path: xr.Dataset({"a": ("k", [1.0])}).to_netcdf(path, engine="h5netcdf"),
    "HDF5": lambda path: h5py.File(path, "w").create_dataset("a", data=[1.0]).file.close(),
    "pickle": lambda path: path.write_bytes(pickle.dumps(Trap())),
    "checkpoint": lambda path: write_record(path, (), "checkpoint"),
    "not a fit inside": lambda path: write_record(path, (1, 2), "fit"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    FOREIGN[kind](tmp_path / "other.nc")
    with pytest.raises(cx.InputError, match="another kind of file"):
        cx.load("other.nc")
    assert os.listdir() == ["other.nc"]  # noqa: PTH208


def test_a_file_from_a_newer_version(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(cx.InputError, match=r"from a newer version \(coexpose .*Upgrade"):
        cx.load(path)


def test_a_kind_of_fit_that_this_version_lacks(fit, path, monkeypatch):
    with monkeypatch.context() as future:
        future.setitem(records._NAMES, type(fit), "future.Fit")
        future.setitem(records._ATTRIBUTES, "future.Fit", {"notes": "notes"})
        fit.save(path)
    with pytest.raises(cx.InputError, match=r"does not know \('future.Fit'\)\. Upgrade"):
        cx.load(path)


def test_a_path_that_cannot_be_used(fit, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    for place in (".", "fit.nc/inside.nc"):
        with pytest.raises(cx.InputError, match="Could not write"):
            fit.save(place)
        with pytest.raises(cx.InputError, match="There is no file"):
            cx.load(place)
    assert list(path.parent.iterdir()) == [path]


@posix
def test_only_its_owner_can_read_it(fit, path):
    path.chmod(0o666)
    earlier = os.umask(0)
    try:
        fit.save(path)
    finally:
        os.umask(earlier)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


# The system stops the write part of the way through: with an error, as a full disk does, or by
# killing the process there and then.
STOPPED = """
import resource, signal, sys
from coexpose.storage.atomic import write_atomically
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
write_atomically(sys.argv[1], bytes(50_000), private=True)
"""


def stopped(path, action):
    command = [sys.executable, "-c", STOPPED, path, action]
    return subprocess.run(command, capture_output=True, text=True)


@posix
def test_a_kill_during_a_write_leaves_the_earlier_file(path):
    whole = path.read_bytes()
    assert stopped(path, "SIG_DFL").returncode == -signal.SIGXFSZ
    assert path.read_bytes() == whole
    (draft,) = path.parent.glob(".*.part")
    assert (draft.stat().st_size, stat.S_IMODE(draft.stat().st_mode)) == (5000, 0o600)


@posix
def test_a_write_that_runs_out_of_room_leaves_the_earlier_file(path):
    whole = path.read_bytes()
    assert "Any earlier file there is unchanged" in stopped(path, "SIG_IGN").stderr
    assert (path.read_bytes(), list(path.parent.iterdir())) == (whole, [path])


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (OSError(28, "No space left on device"), cx.InputError),
        (KeyboardInterrupt, KeyboardInterrupt),
    ],
)
def test_a_save_that_fails_at_the_last_moment(path, monkeypatch, failure, raised):
    def fail(_):
        raise failure

    whole = path.read_bytes()
    other = cx.linear(cx.Study(cx.demo_cohort(50), "sbp", "lead"))
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        other.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (whole, [path])


ARRAYS = arrays(
    st.sampled_from(["f8", "f4", "i8", "i4", "i1", "u1", "?"]),
    array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3),
)
PLAIN = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)


@settings(max_examples=40)
@given(st.lists(ARRAYS, max_size=3), st.dictionaries(st.text(max_size=4), PLAIN, max_size=3))
def test_any_values_come_back_exactly(tmp_path_factory, some, plain):
    file = tmp_path_factory.getbasetemp() / "any.nc"
    write_record(file, (some, plain), "test")
    saved = read_file(file, "test")
    found, words = saved.rebuilt(json.loads(saved.outline), tuple)
    assert repr(words) == repr(plain)
    for back, array in zip(found, some, strict=True):
        np.testing.assert_array_equal(back, array, strict=True)


HOLDER = "import sys, h5py; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); input()"


def test_a_fit_opens_while_another_program_has_it_open(fit, path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, path], **pipes) as viewer:
        viewer.stdout.readline()
        loaded = cx.load(path)
        viewer.communicate(b"\n")
    assert loaded.coefficients().equals(fit.coefficients())
