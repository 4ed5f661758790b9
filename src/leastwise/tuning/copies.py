"""Rows that are copies of other rows, and so are not separate evidence."""

import numpy as np
import pandas as pd

from leastwise.core.types import Indices, Vector


def are_copies(patterns: Indices, y: Vector) -> bool:
    """Say whether rows with the same predictors are copies.

    Rows that share their predictors by coincidence often differ in their target. Copies never do.
    """
    same_predictors = np.sum(np.bincount(patterns)[patterns] - 1)
    if not same_predictors:
        return False
    table = pd.DataFrame({"pattern": patterns, "target": y})
    twins = table.groupby(["pattern", "target"])["target"].transform("size")
    agreement = (twins - 1).sum() / same_predictors
    by_chance = float((table["target"].value_counts(normalize=True) ** 2).sum())
    return bool(agreement - by_chance > 0.8 * (1 - by_chance))
