"""The example in each public name's docstring runs."""

import doctest

import pytest

import coexpose as cx


@pytest.mark.filterwarnings("error::coexpose.ConvergenceWarning")
@pytest.mark.parametrize("name", sorted(cx.__all__))
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = getattr(cx, name).__doc__
    example = doctest.DocTestParser().get_doctest(text, {"cx": cx}, name, None, None)
    assert example.examples
    messages = []
    outcome = doctest.DocTestRunner(verbose=False).run(example, out=messages.append)
    assert not outcome.failed, "".join(messages)
