import numpy as np
import pytest

from coexpose.data.units import Units
from coexpose.errors import InputError
from coexpose.numerics.identifiability import AliasedError
from coexpose.sampling.bootstrap import replicate
from coexpose.sampling.run import Run

RESAMPLES = 20_000
ERROR = 4 * np.sqrt(2 / RESAMPLES)  # four standard errors of a variance, relative to it


def test_frequencies_resample_like_repeated_rows():
    rng = np.random.default_rng(1)
    y, copies = rng.normal(size=30), rng.integers(1, 6, 30)
    totals = Units(np.arange(30), copies).resample(rng, RESAMPLES) @ (copies * y)
    assert totals.var() == pytest.approx(copies.sum() * np.repeat(y, copies).var(), rel=ERROR)


def test_a_subjects_rows_stay_together():
    rng, units = np.random.default_rng(2), Units(np.repeat(np.arange(20), 3))
    counts = np.vstack([units.resample(rng, 5), units.split(rng, 0.4)]).reshape(6, 20, 3)
    assert (np.ptp(counts, axis=2) == 0).all()
    assert counts.sum(axis=(1, 2)).tolist() == [60] * 5 + [24]


def test_rao_wu_weights_give_the_design_variance_of_a_total():
    rng, strata = np.random.default_rng(3), np.array([0, 0, 1, 1, 1, 2, 2])
    psu = np.repeat(np.arange(6), 4)  # the last unit has no row in the domain
    y = rng.normal(1, size=24)
    sums = np.bincount(psu, y, minlength=7)
    expected = sum((strata == h).sum() * sums[strata == h].var(ddof=1) for h in range(3))
    totals = Units(psu, strata=strata).resample(rng, RESAMPLES) @ y
    assert totals.var() == pytest.approx(expected, rel=ERROR)


def test_a_stratums_only_unit_adds_the_square_of_its_total():
    units = Units(np.arange(3), strata=np.array([0, 0, 1]))
    totals = units.resample(np.random.default_rng(5), RESAMPLES) @ [1.0, -1.0, 3.0]
    assert totals.var() == pytest.approx(4 + 9, rel=ERROR)


def test_a_split_divides_the_copies_of_a_row():
    units = Units(np.arange(4), np.array([10, 20, 1, 19]))
    shares = units.split(np.random.default_rng(4), 0.4)
    taken = shares * units.copies
    assert taken == pytest.approx(taken.round())
    assert taken.sum() == pytest.approx(20)


def fail_below(share):
    def work(rng):
        if (value := rng.random()) < share:
            raise AliasedError([1])
        return np.array([value])

    return work


def test_jobs_and_batches_do_not_change_the_result_and_failures_are_counted():
    one = replicate(fail_below(0.1), 100, Run(1, jobs=1), title="t", batch=100)
    two = replicate(fail_below(0.1), 100, Run(1, jobs=2), title="t", batch=7)
    assert np.array_equal(one.values, two.values)
    assert one.failed == 100 - len(np.unique(one.values)) > 0
    assert one.notes[0].startswith(f"{one.failed} of 100")


def test_many_failures_are_refused_with_their_reason():
    with pytest.raises(InputError, match="'race' is aliased"):
        replicate(fail_below(0.5), 50, Run(1, jobs=1), title="t", terms=["lead", "race"])


def test_an_imputed_copy_is_refused_only_on_the_full_number_of_resamples():
    runs = [replicate(fail_below(0.12), 100, Run(k, 1, copies=20), title="t") for k in range(30)]
    with pytest.raises(InputError, match="of 100 resamples"):
        replicate(fail_below(0.5), 100, Run(1, 1, copies=20), title="t")
    assert {run.total for run in runs} == {10, 100}
    assert replicate(fail_below(0), 100, Run(1, jobs=1), title="t").df == 99
