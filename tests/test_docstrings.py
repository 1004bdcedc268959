"""`help()` of every public name gives its arguments, its result and an example."""

import inspect
import re

import pytest

import coexpose as cx

NAMES = sorted(cx.__all__)
FUNCTIONS = [name for name in NAMES if not inspect.isclass(getattr(cx, name))]
ERRORS = [
    name for name in NAMES if name not in FUNCTIONS and issubclass(getattr(cx, name), Exception)
]


def section(name, heading):
    """The indented lines under a heading, in the name's own docstring and not an inherited one."""
    text = inspect.cleandoc(getattr(cx, name).__doc__)
    found = re.search(rf"^{heading}:\n((?: {{4}}.*\n?)+)", text, re.MULTILINE)
    return found[1] if found else ""


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ERRORS])
def test_args_explains_every_parameter_and_no_other(name):
    explained = re.findall(r"^ {4}\*{0,2}(\w+): \S", section(name, "Args"), re.MULTILINE)
    assert sorted(explained) == sorted(inspect.signature(getattr(cx, name)).parameters)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_says_what_it_returns(name):
    assert section(name, "Returns").strip()


@pytest.mark.parametrize("name", NAMES)
def test_there_is_an_example(name):
    assert section(name, "Example").startswith("    >>> ")
