import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import tomli_w
from cyclopts import CycloptsError
from hypothesis import given
from hypothesis import strategies as st

import coexpose as cx
from coexpose.cli import app
from coexpose.cli.config import config_text

pytestmark = pytest.mark.usefixtures("blank_figures")

FIT = (
    "fit cohort.csv --outcome sbp --exposures lead 'm*' --spline age=3 --log lead --seed 7 "
    "--method linear --no-interactions --quantile 0.25 0.5 --out out"
)


def parsed(*tokens):
    _, bound, _ = app.parse_args(["fit", *tokens], exit_on_error=False, print_error=False)
    bound.apply_defaults()
    return bound.arguments


def test_the_recorded_file_repeats_the_run_from_anywhere(run, monkeypatch):
    run(FIT)
    recorded = Path("out/analysis.toml").read_text("utf-8")
    assert tomllib.loads(recorded)["seed"] == 7
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert run("fit --config ../out/analysis.toml").status == 2  # its own folder is full
    assert run("fit --config ../out/analysis.toml --out again").status == 0
    for name in ("analysis.toml", "tables/linear_single.csv", "report.html"):
        assert Path("again", name).read_bytes() == Path("../out", name).read_bytes()


def test_paths_are_relative_to_the_file_and_the_command_line_wins(run):
    Path("project").mkdir()
    shutil.move("cohort.csv", "project")
    Path("project/a.toml").write_text(
        'data = "cohort.csv"\noutcome = "sbp"\nexposures = ["lead", "mercury"]\n'
        'method = "linear"\nout = "results"\ncovariates = []',
        encoding="utf-8-sig",
    )
    assert run("fit --config project/a.toml --exposures selenium").status == 0
    assert cx.load("project/results/linear.nc").cohort.names == ("selenium",)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"outcome = ", "not TOML"),
        ("outcome = 'y'".encode("utf-16"), "UTF-8"),
        (b"outcom = 'y'", "outcom"),
        (b"seed = 'one'", "seed"),
        (b"time = ['a', 'b']", "time"),
        (b"[spline]\nage = 3", "age=3"),
        (b"force = true", "force"),
    ],
)
def test_a_bad_file_is_named(run, text, words):
    Path("a.toml").write_bytes(text)
    done = run("fit --config a.toml")
    assert done.status == 2
    assert words in done.err
    assert "a.toml" in done.err


KEYS = ["data", "out", "outcome", "exposures", "seed", "max_time", "method", "interactions"]
VALUES = st.recursive(
    st.one_of(st.text(max_size=6), st.integers(), st.floats(), st.booleans(), st.dates())
    | st.sampled_from(["none", "~nobody/x", "{", "[]", "--help"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)
SETTINGS = st.dictionaries(st.sampled_from(KEYS) | st.text(max_size=4), VALUES, max_size=2)


@given(content=SETTINGS.map(lambda settings: tomli_w.dumps(settings).encode()) | st.binary())
def test_any_file_gives_options_or_a_refusal(tmp_path_factory, content):
    file = tmp_path_factory.getbasetemp() / "any.toml"
    file.write_bytes(content)
    try:
        options = parsed("--config", str(file))
    except (cx.InputError, CycloptsError) as error:
        assert str(error)
    else:
        assert isinstance(options["running"].seed, int)
        assert all(isinstance(name, str) for name in options["variables"].exposures)


NAMES = st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1, max_size=6)


@pytest.mark.slow
@given(name=NAMES | st.sampled_from(["none", "true", "1", "-x", "[1]", '{"a": 1}', "PM2.5"]))
def test_any_name_comes_back_as_typed(tmp_path_factory, name):
    folder = tmp_path_factory.getbasetemp()
    variables = parsed(f"--outcome={name}", f"--exposures={name}")["variables"]
    assert (variables.outcome, variables.exposures) == ((name,), (name,))
    (folder / "names.toml").write_bytes(config_text("fit", [variables], folder).encode())
    assert parsed("--config", str(folder / "names.toml"))["variables"] == variables


def test_trust_and_both_limits_reach_the_study_and_are_recorded(run):
    cohort = pd.read_csv("cohort.csv").dropna()
    cohort.loc[:2, "age"] = 777
    below, above = cohort["lead"] < 0.8005, cohort["lead"] > 3.0005
    cohort.assign(lead=cohort["lead"].mask(below)).to_csv("coded.csv", index=False)
    command = (
        "describe coded.csv --outcome sbp --exposures lead --covariates age "
        "--limits lead=0.8005 --blank-below lead --upper-limits lead=3.0005"
    )
    assert "--na age=777" in run(command).err
    first = run(f"{command} --trust age --out first").out
    assert f"below the limit: lead ({below.sum()})" in first
    assert f"above the limit: lead ({above.sum()})" in first
    assert run("describe --config first/analysis.toml --out second").out.startswith(first[:1000])


@pytest.mark.slow
def test_a_file_that_sets_a_removed_field_opens_and_says_what_replaced_it(run):
    Path("a.toml").write_text(
        'data = "cohort.csv"\noutcome = "sbp"\nexposures = ["lead"]\ndraws = 10\nout = "out"\n'
        'set = ["bkmr.prior.shared_slope=0", "bkmr.prior.rough=false", "bkmr.prior.slab_limit=50"]'
    )
    told = run("fit --config a.toml").err
    assert "sets bkmr.prior.shared_slope, which is ignored: calibrated effects" in told
    assert "sets bkmr.prior.rough" in told
    assert cx.load("out/bkmr.nc").prior.slab_limit == 50
