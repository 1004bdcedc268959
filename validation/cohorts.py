"""Studies of the real data that several checks and benchmarks use."""

import pandas as pd

import coexpose as cx

METALS = ["LBXBPB", "LBXBCD", "LBXTHG", "LBXBSE", "LBXBMN"]
POLLUTANTS = {
    "non-dioxin-like PCBs": [f"LBX{pcb:03}LA" for pcb in (74, 99, 138, 153, 170, 180, 187, 194)],
    "dioxins, furans and PCB 118": ["LBX118LA", "LBXD*LA", "LBXF*LA"],
    "non-ortho PCBs": ["LBXHXCLA", "LBXPCBLA"],
}


def telomeres(real):
    categories = [cx.Category(name) for name in ("bmi_cat3", "edu_cat", "race_cat")]
    return cx.Study(
        real / "studypop.csv",
        outcome="TELOMEAN",
        exposures=POLLUTANTS,
        covariates=["age_cent", "age_sq", "male", "ln_lbxcot", "LBXWBCSI", "*PCT", *categories],
        log=["TELOMEAN", "*LA"],
    )


def nhanes_2011(real):
    folder = real / "nhanes_2011"
    deaths = pd.read_fwf(
        folder / "NHANES_2011_2012_MORT_2019_PUBLIC.dat",
        colspecs=[(0, 6), (15, 16), (45, 48)],
        names=["SEQN", "died", "months"],
        na_values=".",
    )
    people = cx.read(folder / "DEMO_G.XPT").merge(cx.read(folder / "PBCD_G.XPT"), "left", "SEQN")
    return people.merge(deaths, "left", "SEQN").assign(adult=lambda d: d["RIDAGEYR"] >= 20)


def metals_and_deaths(real):
    # Follow-up is in completed months, so one death has a time of zero.
    adults = nhanes_2011(real).query("adult").assign(months=lambda d: d["months"] + 0.5)
    covariates = [cx.Spline("RIDAGEYR", 3), cx.Category("RIAGENDR"), cx.Category("RIDRETH1")]
    return cx.Study(adults, cx.Survival("months", "died"), METALS, covariates, log=METALS)


URINARY_METALS = [
    f"URXU{metal}"
    for metal in ["BA", "CD", "CO", "CS", "MN", "PB", "SB", "SN", "TU", "UR", "TL", "MO"]
]


def urinary_metals(real, n=None):
    """Twelve logged metals against family income: the first `n` of 2,266 complete rows."""
    folder = real / "nhanes_2011"
    people = cx.read(folder / "DEMO_G.XPT").merge(cx.read(folder / "UHM_G.XPT"), "inner", "SEQN")
    others = ["INDFMPIR", "RIDAGEYR", "RIAGENDR", "RIDRETH1", "URXUCR"]
    complete = people[[*URINARY_METALS, *others]].dropna()
    covariates = ["RIDAGEYR", cx.Category("RIAGENDR"), cx.Category("RIDRETH1"), "URXUCR"]
    logged = [*URINARY_METALS, "URXUCR"]
    return cx.Study(complete[:n], "INDFMPIR", URINARY_METALS, covariates, log=logged)
