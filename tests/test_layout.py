"""The rules of docs/architecture.md, read from the source."""

import ast
from pathlib import Path

import pytest

import coexpose as cx
from coexpose.methods import METHODS

PACKAGE = Path(cx.__file__).parent
FILES = sorted(PACKAGE.rglob("*.py"))
LAYERS = [
    *("caching", "errors", "arrays", "wording", "memory", "summary", "storage", "numerics"),
    *("data", "sampling", "results", "figures", "regression", "survey", "anova", "imputation"),
    *("composite", "methods", "demo", "lab", "loading", "reporting", "cli"),
]


def place(file):
    return file.relative_to(PACKAGE).with_suffix("").parts


def imported(nodes):
    """The modules that these statements import, each as its dotted parts."""
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            yield node.module.split(".")
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def ours(nodes):
    """Our own modules. The table of methods holds names alone, so any layer may read it."""
    found = [tuple(parts[1:]) for parts in imported(nodes) if parts[0] == "coexpose"]
    return [parts for parts in found if parts not in [(), ("methods",)]]


@pytest.fixture(scope="module")
def trees():
    return {place(file): ast.parse(file.read_text(encoding="utf-8")) for file in FILES}


def test_a_layer_imports_only_those_below_it(trees):
    upward = [
        (own, other)
        for own, tree in trees.items()
        for other in ours(tree.body)
        if not own[0].startswith("__") and LAYERS.index(other[0]) > LAYERS.index(own[0])
    ]
    assert not upward


def test_each_method_is_a_folder_that_imports_no_other(trees):
    assert {own[1] for own in trees if own[0] == "methods"} == {*METHODS, "__init__"}
    crossings = [
        (own, other)
        for own, tree in trees.items()
        for other in ours(ast.walk(tree))
        if own[0] == other[0] == "methods" and own[1] != other[1]
    ]
    assert not crossings


def test_numerics_know_nothing_of_tables_or_figures(trees):
    numerics = [tree for own, tree in trees.items() if own[0] == "numerics"]
    libraries = {parts[0] for tree in numerics for parts in imported(ast.walk(tree))}
    assert "numpy" in libraries
    assert not libraries & {"pandas", "matplotlib"}


def test_no_file_is_over_400_lines():
    assert not [file for file in FILES if file.read_bytes().count(b"\n") > 400]
