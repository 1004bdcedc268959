"""Value labels, as Stata, SPSS and R's haven attach them to codes."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from coexpose.data.cells import label
from coexpose.data.special_cells import ValueLabel

ValueLabels = dict[str, dict[Any, str]]  # by column, from code to label


def labelled(codes: pd.Series, labels: Mapping[Any, str]) -> pd.Series | None:
    """The codes as a category, in their own order.

    None unless every code has a label: an age whose only label is 99 = "refused" is a number.
    """
    used = sorted(codes.dropna().unique())
    if not used or any(code not in labels for code in used):
        return None
    texts = [label(labels[code]) or label(code) for code in used]
    levels = []
    for code, text in zip(used, texts, strict=True):
        level = text if texts.count(text) == 1 else f"{text} ({label(code)})"
        if not isinstance(code, str):
            level = ValueLabel(level)
            level.code = float(code)
        levels.append(level)
    positions = pd.Index(used).get_indexer(pd.Index(codes))
    category = pd.Categorical.from_codes(positions, pd.Index(levels, dtype=object))
    return pd.Series(category, codes.index, name=codes.name)
