import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import coexpose as cx
from coexpose.cli.models import Models
from coexpose.cli.options import Chains
from coexpose.methods import registry

pytestmark = pytest.mark.usefixtures("blank_figures")

STUDY = "cohort.csv --outcome sbp --exposures lead 'm*' --covariates age sex --log lead 'm*'"
FIT = f"fit {STUDY} --method linear --out out"


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


@pytest.fixture
def stand_in(monkeypatch):
    """Put a function in the place of a method's run. It gets the linear fit."""

    def install(name, then, check=lambda: None):
        def run(self, cohort, run):
            return then(cx.linear(cohort))

        method = registry.specification_of(name)
        monkeypatch.setattr(method, "check", lambda self, cohort: check())
        monkeypatch.setattr(method, "prepare", lambda self, cohort: cohort)
        monkeypatch.setattr(method, "run", run)

    return install


def fail(error):
    def raising(*_):
        raise error

    return raising


def test_the_folder_holds_the_numbers_of_the_library(run):
    done = run(FIT)
    assert (done.status, done.err) == (0, "")
    metals = ["lead", "m*"]
    study = cx.Study(
        "cohort.csv", outcome="sbp", exposures=metals, covariates=["age", "sex"], log=metals
    )
    fit = cx.linear(study)
    assert str(fit.summary()) in done.out
    written = pd.read_csv("out/tables/linear_coefficients.csv", index_col="term")
    pd.testing.assert_frame_equal(written, fit.coefficients(), check_index_type=False)
    pd.testing.assert_frame_equal(cx.load("out/linear.nc").overall(), fit.overall())
    assert {"report.html", "analysis.toml", "figures/linear_overall.png"} <= set(contents("out"))


def test_study_options_reach_the_study(run):
    done = run(
        "fit cohort.csv --outcome sex --event male --groups toxic=lead,cadmium other=selenium "
        "--spline age=3 --reference smoking=former --covariates bmi --sqrt lead --method linear"
    )
    assert done.status == 0
    cohort = cx.load("coexpose-results/linear.nc").cohort
    assert cohort.outcome.levels == ("female", "male")
    assert cohort.groups == {"toxic": ("lead", "cadmium"), "other": ("selenium",)}
    assert cohort.exposures[0].transform == "sqrt"
    covariates = {covariate.name: covariate for covariate in cohort.covariates}
    assert covariates["smoking"].levels[0] == "former"
    assert len(covariates["age"].terms) == 3


def test_reader_options_reach_the_reader(run):
    cohort = pd.read_csv("cohort.csv")
    cohort.loc[:9, "age"] = -999
    with pd.ExcelWriter("book.xlsx") as book:
        cohort.head(3).to_excel(book, sheet_name="notes", index=False)
        cohort.to_excel(book, sheet_name="people", index=False)
    for sheet in ("people", "2"):
        done = run(f"describe {STUDY.replace('cohort.csv', 'book.xlsx')} --sheet {sheet} --na -999")
        assert "10 missing age" in done.out


def test_survival_from_joined_files(run):
    cohort = pd.read_csv("cohort.csv")
    deaths = pd.DataFrame({"id": cohort["id"], "months": cohort["age"] * 1.5})
    deaths.assign(died=1 + cohort["id"] % 2)[::-1].to_csv("deaths.csv", index=False)
    done = run(
        "fit cohort.csv deaths.csv --join id --outcome died --event 2 --time months "
        "--exposures lead selenium --method linear --out out"
    )
    assert done.status == 0
    fitted = cx.load("out/linear.nc").cohort
    np.testing.assert_array_equal(fitted.time.values, deaths["months"])
    np.testing.assert_array_equal(fitted.y, cohort["id"] % 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "words"),
    [
        (FIT.replace("cohort.csv", "nowhere.csv"), "nowhere.csv"),
        (FIT.replace("cohort.csv", ""), "FILE"),
        (FIT.replace("--outcome sbp", ""), "--outcome"),
        (FIT.replace("sbp", "spb"), "spb"),
        (FIT.replace("linear", "liner"), "liner"),
        (FIT.replace("--out out", "--out cohort.csv"), "cohort.csv"),
        (FIT.replace("--out out", "--out cohort.csv/out"), "--out"),
        (f"{FIT} --outcom y", "--outcom"),
        (f"{FIT} --seed -1", "seed"),
        (f"{FIT} --seed one", "one"),
        (f"{FIT} --jobs 0", "jobs"),
        (f"{FIT} --spline age", "age=3"),
        (f"{FIT} --spline age=2.5", "whole number"),
        (f"{FIT} --spline age=3 --numeric age", "twice"),
        (f"{FIT} --groups a=lead", "either"),
        (f"{FIT} --strata sex", "--survey-weights"),
        (f"{FIT} --entry age", "--time"),
        (f"{FIT} --flags lead=sex", "--flagged-holds"),
        (f"{FIT} --selection none", "--selection is not an option of linear"),
        (f"{FIT} --draws 100", "--draws is not an option of linear"),
        (f"{FIT} --set linear.robst=true", "'robust'"),
        (f"{FIT} --set bkmr.selection=none", "'linear'"),
        (f"{FIT} --quantile 2", "quantile"),
        (f"{FIT} --figures gif", "gif"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(run, line, words):
    done = run(line)
    assert done.status == 2
    assert words in done.err
    assert done.err.count("Error") == 1
    assert list(contents(".")) == ["cohort.csv"]
    assert not Path("out").exists()


def test_every_method_is_checked_before_the_first_samples(run, stand_in):
    sampled = []
    stand_in("bkmr", sampled.append)
    stand_in("npb", sampled.append, check=fail(cx.InputError("npb cannot fit this.")))
    done = run(f"fit {STUDY} --method bkmr npb --out out")
    assert (done.status, done.err, sampled) == (2, "Error: npb cannot fit this.\n", [])


def test_all_leaves_out_the_methods_that_refuse(run, stand_in, all_means):
    all_means("npb", "linear")
    stand_in("npb", None, check=fail(cx.InputError("no")))
    done = run(f"fit {STUDY} --method all --out out")
    assert (done.status, done.err) == (0, "Leaving out npb: no\n")
    assert Path("out/linear.nc").exists()
    assert run(f"fit {STUDY} --method all --quantile 2").err.startswith("Error: quantile")


@pytest.mark.parametrize("fault", ["--q 500", "--exposures lead twin"])
def test_with_imputation_too_a_refusal_comes_before_any_sampling(run, stand_in, fault):
    data = cx.demo_cohort(150)
    data.loc[:9, "age"] = None
    data.assign(twin=2 * data["cadmium"], lead=data["cadmium"]).to_csv("blanks.csv", index=False)
    sampled = []
    stand_in("bkmr", sampled.append)
    roles = "--outcome sbp --covariates age --missing impute --imputations 2"
    exposures = "" if "--exposures" in fault else "--exposures lead"
    done = run(f"fit blanks.csv {roles} {exposures} --method bkmr qgcomp {fault} --out out")
    assert (done.status, sampled) == (2, [])
    assert not Path("out/report.html").exists()


def test_every_option_of_a_method_is_on_the_command_line(run):
    line = "--method linear npb --one-at-a-time --robust --set npb.max_draws=8 --out out"
    assert run(f"fit {STUDY} {line}").status == 0
    assert "one exposure at a time" in cx.load("out/linear.nc").title
    assert cx.load("out/npb.nc").posterior.shape == (4, 8)
    assert "one-at-a-time = true" in Path("out/analysis.toml").read_text("utf-8")


def test_one_failure_does_not_lose_the_others(run, stand_in):
    stand_in("bkmr", fail(ZeroDivisionError("a cell of the data")))
    done = run(f"fit {STUDY} --method bkmr linear --out out")
    assert done.status == 1
    page = Path("out/report.html").read_text("utf-8")
    assert "bkmr did not finish" in page
    assert "a cell of the data" not in page
    assert cx.load("out/linear.nc").n > 100


def test_an_interruption_keeps_the_finished_fits_and_starts_no_more(run, stand_in):
    started = []
    stand_in("bkmr", fail(KeyboardInterrupt()))
    stand_in("npb", started.append)
    done = run(f"fit {STUDY} --method linear bkmr npb --out out")
    assert (done.status, started) == (130, [])
    assert "npb did not finish" in Path("out/report.html").read_text("utf-8")
    assert Path("out/tables/linear_overall.csv").exists()


def test_earlier_results_need_force_and_are_never_lost(run, stand_in):
    run(FIT)
    first = contents("out")
    Path("out/figures/mine.png").write_text("the user's own")
    refused = run(FIT)
    assert refused.status == 2
    assert "--force" in refused.err

    stand_in("bkmr", fail(KeyboardInterrupt()))
    assert run(f"fit {STUDY} --out out --force").status == 130
    assert run(f"{FIT} --force --quantile 2").status == 2
    assert contents("out") == first | {"figures/mine.png": b"the user's own"}

    stand_in("bkmr", lambda fit: fit)
    assert run(f"fit {STUDY} --out out --force").status == 0
    assert contents("out/earlier/run") == first
    assert not Path("out/linear.nc").exists()
    assert Path("out/figures/mine.png").exists()


def test_without_out_each_run_gets_a_new_folder(run):
    for _ in range(2):
        assert run(f"fit {STUDY} --method linear --quiet").status == 0
    assert Path("coexpose-results-2/report.html").exists()


def test_no_column_name_steers_a_file(run):
    names = {"lead": "../../up", "mercury": "/tmp/root", "manganese": "a\\b", "sbp": "../y"}
    pd.read_csv("cohort.csv").rename(columns=names).to_csv("cohort.csv", index=False)
    run(
        "fit cohort.csv --outcome ../y --exposures ../../up /tmp/root 'a\\b' --interactions "
        "--method linear --out deep/down/out"
    )
    files = set(contents(".")) - {"cohort.csv"}
    assert "deep/down/out/tables/linear_surface_3.csv" in files
    assert all(file.startswith("deep/down/out/") for file in files)
    assert all(Path(file).stem.isidentifier() for file in files)


def test_options_go_to_the_methods_that_take_them():
    fields = ("bkmr.prior.slab_limit=2.5", "bkmr.prior.inclusion=[1, 7]")
    settings = (*fields, "linear.one-at-a-time=true")
    models = functools.partial(Models, method=("bkmr", "linear"), set=settings)
    arguments = models(selection="none", quantile=(0.5,)).arguments(Chains(ess=50))
    assert vars(arguments["bkmr"].pop("prior")) == vars(cx.BkmrPrior((1, 7), slab_limit=2.5))
    assert arguments == {
        "bkmr": {"selection": "none", "ess": 50},
        "linear": {"quantile": 0.5, "one_at_a_time": True},
    }
    with pytest.raises(cx.InputError, match="preset"):
        models(prior="bkmr").arguments(Chains())
