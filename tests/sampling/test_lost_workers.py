"""A cluster whose workers end, or have several threads."""

import threading
import time
import warnings
from itertools import chain

import pytest
from distributed import Client, LocalCluster

import coexpose as cx
from coexpose.sampling import remote
from coexpose.sampling.caught import caught_warnings, labelled
from coexpose.sampling.parallel import parallel_map


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "LOOK_SECONDS", 0.05)
    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=4,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
        cx.cluster(client),
    ):
        yield cluster


def slow(number):
    time.sleep(0.02)
    return number


def test_each_warning_travels_with_its_own_result(cluster):
    def work(number):
        with labelled(f"outcome {number}"):
            time.sleep(0.02 * (number % 3))
            warnings.warn(f"look at {number}", cx.CoexposeWarning, stacklevel=1)
            time.sleep(0.02 * (number % 2))
        return number

    with caught_warnings() as caught:
        assert list(parallel_map(work, range(7), None)) == list(range(7))
    assert sorted(map(str, caught)) == [f"outcome {k}: look at {k}" for k in range(7)]


def test_threads_of_this_machine_warn_their_caller():
    with caught_warnings() as caught:
        list(parallel_map(lambda k: warnings.warn(str(k), stacklevel=1), range(5), 2))
    assert sorted(map(str, caught)) == list("01234")


def losing_its_workers(cluster):
    results = parallel_map(slow, range(100), None)
    first = next(results)
    cluster.scale(0)
    return chain([first], results)


@pytest.mark.slow
def test_a_run_says_that_its_workers_ended_and_goes_on_with_new_ones(cluster):
    # The driver holds warnings back until a fit ends, but not this one.
    with pytest.warns(cx.CoexposeWarning, match="no workers"), caught_warnings():
        results = losing_its_workers(cluster)
        threading.Timer(1.5, cluster.scale, [1]).start()
        assert list(results) == list(range(100))


def test_a_run_does_not_wait_for_ever(cluster, monkeypatch):
    monkeypatch.setattr(remote, "MOST_HOURS_ALONE", 0.2 / 3600)
    with (
        pytest.warns(cx.CoexposeWarning, match="no workers"),
        pytest.raises(cx.InputError, match=r"has had no workers.*adapt\(\)"),
    ):
        list(losing_its_workers(cluster))
