"""The code of docs/tutorial.md, on the raw files of NHANES 2011-12."""

import re
from pathlib import Path

import coexpose as cx

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_from_raw_files_to_a_report(real, tmp_path, monkeypatch):
    (tmp_path / "nhanes_2011").symlink_to(real / "nhanes_2011")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```py\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(block, names)

    lead = names["description"].exposures.loc["lead", ["geometric_mean", "gm_lower", "gm_upper"]]
    assert lead.round(2).tolist() == [1.09, 1.03, 1.16]
    comparison = cx.load("metals.nc")
    assert list(comparison.fits) == ["linear", "qgcomp", "plsi"]
    assert comparison.converged
    assert comparison.validation.methods == ("linear", "qgcomp", "plsi")
    assert comparison["linear"]["men"].imputation()["share"].max() > 0
    page = Path("metals.html").read_text()
    assert "Not shown" not in page
    for words in ["Participant flow", "Comparison of methods", "Taylor linearisation", "by sex"]:
        assert words in page
