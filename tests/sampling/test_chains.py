import numpy as np
import pytest

import coexpose as cx
from coexpose.sampling.chains import run_chains
from coexpose.sampling.diagnostics import effective_size, rhat
from coexpose.sampling.sampler import Sampler
from coexpose.storage.records import record


@record("test.Position")
class Position:
    x: float


class Autoregression(Sampler):
    """Its stationary distribution is standard normal."""

    title = "Autoregression"
    warmup = 100
    max_draws = 5_000

    def __init__(self, memory=0.8):
        self.memory, self.labels = memory, {"x": ()}

    def start(self, chain, rng):
        return Position(10.0 * chain)

    def block(self, state):
        return 50

    def advance(self, state, rng, steps):
        x, trace = state.x, []
        for noise in rng.normal(0, np.sqrt(1 - self.memory**2), steps):
            trace.append(x := self.memory * x + noise)
        return Position(float(x)), {"x": np.array(trace)}


def interrupt(monkeypatch, call):
    advance, calls = Autoregression.advance, iter(range(10_000))

    def interrupted(*arguments):
        if next(calls) == call:
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(Autoregression, "advance", interrupted)


def test_a_sampler_reports_on_its_last_states():
    class Reporting(Autoregression):
        def report(self, states):
            return [state.x for state in states]

    posterior = run_chains(Reporting(), seed=1)
    assert posterior.report == list(posterior.draws["x"][:, -1])


def test_chains_run_until_they_have_converged():
    posterior = run_chains(Autoregression(), seed=1)
    x = posterior.draws["x"]
    assert posterior.converged
    assert len(x) == 4
    assert rhat(x) <= 1.01
    assert 400 <= effective_size(x) < 1_200
    assert (x.mean(), x.std()) == pytest.approx((0, 1), abs=0.15)


@pytest.mark.parametrize("first", [{"draws": 60_000}, {"ess": 100_000}])
def test_a_resumed_run_takes_its_new_target(first, tmp_path, monkeypatch):
    asked = {"seed": 1, "jobs": 1, "checkpoint": tmp_path / "chains"}
    with monkeypatch.context() as patch:
        interrupt(patch, 16)
        assert run_chains(Autoregression(), **asked, **first).ending == "interrupted"
    resumed = run_chains(Autoregression(), ess=50, **asked)
    assert resumed.converged
    assert resumed.shape[1] < 2_500


def test_the_workers_do_not_change_the_draws():
    one, two = (run_chains(Autoregression(), seed=1, jobs=jobs).draws["x"] for jobs in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_a_run_without_a_seed_records_the_one_that_repeats_it():
    first = run_chains(Autoregression(), draws=20)
    again = run_chains(Autoregression(), draws=20, seed=first.seed)
    np.testing.assert_array_equal(first.draws["x"], again.draws["x"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("memory", "options", "ending"),
    [(1.0, {}, "max_draws"), (0.8, {"draws": 20}, "draws"), (1.0, {"max_time": 1e-9}, "max_time")],
)
def test_a_run_that_stops_short_says_why(memory, options, ending):
    posterior = run_chains(Autoregression(memory), seed=1, **options)
    assert (posterior.converged, posterior.ending) == (False, ending)


def test_an_interrupt_keeps_the_draws_and_a_checkpoint_resumes_them(tmp_path, monkeypatch):
    whole, options = run_chains(Autoregression(), seed=1), {"jobs": 1, "checkpoint": tmp_path / "c"}
    interrupt(monkeypatch, call=17)
    part = run_chains(Autoregression(), seed=1, **options)
    assert part.ending == "interrupted"
    np.testing.assert_array_equal(part.draws["x"], whole.draws["x"][:, :100])
    resumed = run_chains(Autoregression(), **options)
    np.testing.assert_array_equal(resumed.draws["x"], whole.draws["x"])


def test_another_models_checkpoint_is_refused_and_kept(tmp_path):
    path = tmp_path / "run.nc"
    run_chains(Autoregression(), seed=1, draws=20, checkpoint=path)
    saved = path.read_bytes()
    with pytest.raises(cx.InputError, match="other data, priors"):
        run_chains(Autoregression(0.5), seed=1, checkpoint=path)
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    "options", [{"chains": 0}, {"draws": 1}, {"ess": -1}, {"jobs": 0}, {"seed": -1}, {"thin": 2}]
)
def test_bad_settings_are_named(options):
    with pytest.raises(cx.InputError, match=next(iter(options))):
        run_chains(Autoregression(), **options)


def with_data(change=lambda rows: rows):
    """A sampler that holds a long table: incomes beside concentrations, and a centred mean."""
    rows = np.random.default_rng(0).lognormal(size=(20_000, 2)) * [50_000, 0.01]
    rows[3, 1] = np.nan
    sampler = Autoregression()
    sampler.rows = change(rows)
    sampler.centre = float(np.mean(sampler.rows[:, 0] / sampler.rows[:, 0].mean() - 1))
    return sampler


def test_a_checkpoint_resumes_where_the_last_digits_differ(tmp_path):
    """As on another kind of CPU."""
    noise = 1 + np.random.default_rng(1).normal(0, 1e-13, (20_000, 2))
    whole = run_chains(with_data(), seed=1, draws=100)
    run_chains(with_data(), seed=1, draws=50, checkpoint=tmp_path / "c")
    resumed = run_chains(with_data(lambda rows: rows * noise), draws=100, checkpoint=tmp_path / "c")
    np.testing.assert_array_equal(resumed.draws["x"], whole.draws["x"])


@pytest.mark.parametrize("value", [0.0123, np.nan, np.inf, "swap"])
def test_one_changed_cell_is_other_data(tmp_path, value):
    def edited(rows):
        if value == "swap":
            rows[[7, 8], 1] = rows[[8, 7], 1]
        else:
            rows[7, 1] = value
        return rows

    run_chains(with_data(), seed=1, draws=20, checkpoint=tmp_path / "c")
    with pytest.raises(cx.InputError, match="other data"):
        run_chains(with_data(edited), checkpoint=tmp_path / "c")


def test_chains_go_on_while_another_program_holds_their_checkpoint(tmp_path, monkeypatch):
    def replace_unless_open(draft, target):
        if target.exists():
            raise PermissionError(13, "Access is denied")  # as Windows does
        draft.rename(target)

    monkeypatch.setattr("pathlib.Path.replace", replace_unless_open)
    monkeypatch.setattr("coexpose.storage.atomic._PAUSES", (0, 0))
    monkeypatch.setattr("coexpose.sampling.runner.CHECKPOINT_SECONDS", 0)
    with pytest.warns(cx.CoexposeWarning, match="another program has it open") as said:
        posterior = run_chains(Autoregression(), seed=1, checkpoint=tmp_path / "c")
    assert posterior.converged
    assert len(said) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["c"]
