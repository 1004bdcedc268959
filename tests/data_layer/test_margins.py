"""Rows under a table that are not people, and last people who look like them."""

import numpy as np
import pandas as pd
import pytest

import coexpose as cx

N = 60


def people(n=N, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "id": np.arange(1, n + 1),
        "age": rng.integers(20, 80, n),
        "lead": rng.lognormal(size=n).round(2),
        "sbp": rng.normal(120, 15, n).round(1),
    }
    return pd.DataFrame(columns)


def row(title, statistic):
    values = people().iloc[:, 1:].agg(statistic)
    return [title, *values.round(2)]


BLOCKS = {
    "four": [row("Mean", "mean"), row("SD", "std"), row("Min", "min"), row("Max", "max")],
    "extremes first": [row("Min", "min"), row("Max", "max"), row("Mean", "mean")],
    "count": [row("N", "count")],
    "total": [row(f"Total (n={N})", "sum")],
    "describe": [row("count", "count"), row("std", "std"), row("50%", "median")],
    "German": [
        row("Mittelwert", "mean"),
        row("Streuung", "std"),
        ["Spanne", "20-79", "0-9", "90-150"],
    ],
    "Chinese": [row("合计", "sum")],
    "untitled": [row(None, "mean"), row(None, "std")],
    "as text": [["Mean (SD)", "50 (17)", "1.6 (2.0)", "120 (15)"]],
    "headed": [["Summary statistics:"], row("Average", "mean"), ["Checked by A. Smith"]],
    "stale": [["Mean", 1, 2, 3], ["SD", 4, 5, 6]],
}


def saved(path, table, below):
    below = [[*cells, None, None, None][:4] for cells in below]
    whole = pd.DataFrame([*table.astype(object).to_numpy().tolist(), *below], columns=table.columns)
    if path.suffix == ".xlsx":
        whole.to_excel(path, index=False)
    else:
        whole.to_csv(path, index=False)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("ids", ["numbers", "text"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("block", BLOCKS)
def test_summaries_are_left_out_and_counted(tmp_path, block, suffix, ids):
    table = people()
    if ids == "text":
        table["id"] = [f"P{k:03}" for k in table["id"]]
    found = cx.read(saved(tmp_path / f"a.{suffix}", table, BLOCKS[block]))
    pd.testing.assert_frame_equal(found, table, check_dtype=False)
    assert f"left out {len(BLOCKS[block])} row" in found.attrs["coexpose_notes"][0]


@pytest.mark.parametrize("name", ["Max", "Min", "N", "SD", "P75", "Max Mean-Jones"])
def test_a_last_person_with_a_statistics_name_is_kept(tmp_path, name):
    table = people().assign(id=[f"person {k}" for k in range(N - 1)] + [name])
    assert len(cx.read(saved(tmp_path / "a.csv", table, []))) == N


def test_no_clean_table_loses_its_last_row(tmp_path):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        n = int(rng.integers(6, 40))
        table = people(n, seed).assign(id=np.arange(n), ill=rng.integers(0, 2, n), zero=0)
        table = table[list(rng.permutation(table.columns)[: rng.integers(2, 5)])]
        assert len(cx.read(saved(tmp_path / "a.csv", table, []))) == n


def test_subtotals_among_the_people_are_left_out(tmp_path):
    table = people(100).astype({"id": object})
    table.loc[[0, 20, 40], "id"] = ["Total", "Subtotal", "Subtotal"]
    found = cx.read(saved(tmp_path / "a.csv", table, []))
    assert len(found) == 97
    assert "rows 1, 21 and 41 of the data" in found.attrs["coexpose_notes"][0]


def test_a_summary_with_people_after_it_is_refused(tmp_path):
    path = saved(tmp_path / "a.csv", people(), [row("Mean", "mean"), [61, 33, 0.4, 131.5]])
    with pytest.raises(cx.InputError, match="Row 61 of the data summarises"):
        cx.read(path)


@pytest.mark.parametrize("last", ["Erika Mustermann,,,", "Erika Mustermann", ",,,Erika Mustermann"])
def test_no_cell_that_is_left_out_reaches_the_report(tmp_path, last, monkeypatch):
    monkeypatch.setattr("coexpose.reporting.sections.draw", lambda *_: {})
    path = tmp_path / "a.csv"
    path.write_text(f"{people().to_csv(index=False, lineterminator=chr(10))}{last}\n")
    fit = cx.linear(cx.Study(path, "sbp", "lead", "age"))
    cx.report(fit, tmp_path / "report.html")
    for text in (str(fit.summary()), (tmp_path / "report.html").read_text("utf-8")):
        assert "row 61 of the data" in text
        assert "Erika" not in text
