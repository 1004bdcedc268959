"""The screen of values and declarations, on real codes, real tails and real flags."""

import pytest

import coexpose as cx
from validation.cohorts import METALS, nhanes_2011

pytestmark = pytest.mark.filterwarnings("error::coexpose.CoexposeWarning")


@pytest.mark.parametrize(("name", "codes"), [("INDHHIN2", "77 and 99"), ("DMDEDUC2", "9")])
def test_nhanes_codes_for_refused_and_not_known(real, name, codes):
    with pytest.raises(cx.InputError, match=f"'{name}' is {codes} in"):
        cx.Study(nhanes_2011(real), "LBXBSE", "LBXBPB", name)


def test_one_retinol_decides_the_result_only_if_logged(real):
    roles = {"data": real / "nhanes_raw.csv", "outcome": "triglyceride", "exposures": "a[0-9]*"}
    assert cx.Study(**roles).n == 800
    with pytest.raises(cx.InputError, match=r"^'a5.Retinol' is 0.21 in 1 row \(row \d+\)\. "):
        cx.Study(**roles, log="a[0-9]*")


@pytest.mark.parametrize("logged", [False, True])
def test_real_tails_and_flags_pass(real, logged):
    people = nhanes_2011(real).merge(cx.read(real / "nhanes_2011" / "UHM_G.XPT"), on="SEQN")
    urinary = [name for name in people if name[:4] == "URXU" and f"URD{name[3:]}LC" in people]
    assert len(urinary) > 10
    for name in METALS + urinary:
        flag = cx.Flag(f"{name[:2]}D{name[3:]}LC", "limit/sqrt2")
        study = cx.Study(people, "RIDAGEYR", name, log=[name] * logged, limits={name: flag})
        assert study.cohort.exposures[0].below.sum() == people[flag.column].sum()


@pytest.mark.parametrize(
    "limit", [cx.Flag("LBDBCDLC", "limit"), cx.Flag("LBDBPBLC", "limit/sqrt2"), 0.016, 1.6]
)
def test_wrong_limits_for_blood_cadmium(real, limit):
    with pytest.raises(cx.InputError, match="contradict the limits given for 'LBXBCD'"):
        cx.Study(nhanes_2011(real), "RIDAGEYR", "LBXBCD", limits={"LBXBCD": limit})
