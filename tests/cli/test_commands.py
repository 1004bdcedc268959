import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import coexpose as cx
from coexpose.cli.folder import Folder, held
from coexpose.cli.options import Output

STUDY = "cohort.csv --outcome hypertension --exposures lead selenium --covariates age"


def test_help_loads_no_numerical_library():
    code = (
        "import sys; from coexpose.cli import app, main\n"
        "for command in [name for name in app if name[0] != '-']: main([command, '--help'])\n"
        "sys.exit(' '.join({'numpy', 'pandas', 'matplotlib'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "--exposures" in done.stdout


@pytest.mark.slow
def test_the_demo_finds_the_truth(run):
    done = run("demo --figures pdf")
    assert done.status == 0
    assert "Converged" in done.out
    importance = pd.read_csv("coexpose-demo/tables/bkmr_importance.csv", index_col="exposure")
    assert list(importance.index[importance["selected"]]) == ["lead", "manganese", "selenium"]
    assert Path("coexpose-demo/figures/bkmr_curves.pdf").read_bytes().startswith(b"%PDF")
    assert 'data = [\n    "demo_cohort.csv"' in Path("coexpose-demo/analysis.toml").read_text()


@pytest.mark.usefixtures("blank_figures")
def test_describe_writes_only_when_asked(run):
    done = run(f"describe {STUDY}")
    assert done.status == 0
    assert "selenium" in done.out
    assert [path.name for path in Path().iterdir()] == ["cohort.csv"]
    assert run(f"describe {STUDY} --out out").status == 0
    assert Path("out/tables/study_correlations.csv").exists()


@pytest.mark.usefixtures("blank_figures")
def test_a_comparison_is_reported_once_and_ctrl_c_in_it_keeps_the_fits(run, monkeypatch, all_means):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    all_means("linear", "qgcomp")
    assert run(f"fit {STUDY} --method all --folds 0 --out out").status == 0
    assert run("report out --out again.html").status == 0
    assert Path("again.html").read_bytes() == Path("out/report.html").read_bytes()

    monkeypatch.setattr(sys.modules["coexpose.comparison.compare"], "compared", interrupt)
    assert run(f"fit {STUDY} --method all --out stopped").status == 130
    assert Path("stopped/tables/qgcomp_overall.csv").exists()


@pytest.mark.usefixtures("blank_figures")
def test_report_of_saved_fits(run):
    run(f"fit {STUDY} --method linear --out out")
    assert run("report out/linear.nc --out again.html").status == 0
    assert Path("again.html").read_bytes() == Path("out/report.html").read_bytes()
    assert run("report out --out again.html").status == 2
    assert run("report cohort.csv").status == 2

    assert run("report out --out out --force --scale ratio").status == 0
    ratios = pd.read_csv("out/tables/linear_overall.csv", index_col=0)
    pd.testing.assert_frame_equal(ratios, cx.load("out/linear.nc").overall(scale="ratio"))
    assert Path("out/analysis.toml").exists()


def test_two_runs_started_together_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with held:
        first, second = (Folder(Output(), "report") for _ in range(2))
        written = first.write("report.html", b"1"), second.write("report.html", b"2")
    assert [path.read_bytes() for path in written] == [b"1", b"2"]
