"""A simulation's checkpoint, while another program has it open."""

import sqlite3
from contextlib import closing

import pytest

import coexpose as cx
from coexpose.sampling import replicates


@pytest.fixture(autouse=True)
def short_wait(monkeypatch):
    monkeypatch.setattr(replicates, "_WAIT_MS", 10)


def test_a_run_goes_on_and_saves_its_results_later(tmp_path):
    path = tmp_path / "run"
    with replicates.open_store(path) as store, closing(sqlite3.connect(path)) as viewer:
        viewer.execute("BEGIN IMMEDIATE")
        with pytest.warns(cx.CoexposeWarning, match="Another program has") as said:
            replicates.run_replicates(lambda cell, k: 2 * k, ["a"], 3, store, 1, False)
        assert len(said) == 1
        assert list(store.results("a", 3)) == [(0, 0), (1, 2), (2, 4)]
        viewer.rollback()
        store.add("a", 3, 6)
        assert viewer.execute("SELECT count(*) FROM results").fetchone() == (4,)


def test_a_file_that_is_held_from_the_start_is_named(tmp_path):
    with closing(sqlite3.connect(tmp_path / "run")) as viewer:
        viewer.execute("BEGIN EXCLUSIVE")
        with (
            pytest.raises(cx.InputError, match="Another program has the checkpoint"),
            replicates.open_store(tmp_path / "run"),
        ):
            pass
