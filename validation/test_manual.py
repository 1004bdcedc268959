"""The manual's examples run and type-check, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def examples(page):
    return BLOCK.findall(page.read_text())


def script(page):
    """The page's examples, each on the lines that it has there."""
    text, code = page.read_text(), ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


# The tutorial needs real files, and has a test of its own.
RUNNABLE = [page for page in PAGES if examples(page) and page.name != "tutorial.md"]


@pytest.mark.filterwarnings("error::coexpose.ConvergenceWarning")
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(compile("\n".join(examples(page)), page.name, "exec"), names)
    plt.close("all")
    assert "cx" in names


def test_mypy_accepts_the_examples(tmp_path):
    scripts = []
    for page in filter(examples, PAGES):
        code = script(page)
        assert "type: ignore" not in code
        name = re.sub(r"\W", "_", str(page.relative_to(ROOT)))
        scripts.append(tmp_path / f"{name}.py")
        # Our own settings, except that an analyst's functions need no annotations.
        scripts[-1].write_text(code + "# mypy: allow-untyped-defs\n")
    assert scripts
    command = [sys.executable, "-m", "mypy", "src", *scripts]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
