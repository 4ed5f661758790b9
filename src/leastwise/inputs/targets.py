"""Read a target as numbers or as classes, and refuse one that its family cannot have."""

from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.families import Family
from leastwise.core.options import either
from leastwise.core.types import Array, Vector
from leastwise.data.columns.arrays import as_column, as_numbers
from leastwise.data.columns.frames import class_codes, label
from leastwise.inputs.follow_up import read_follow_up

MAX_CLASSES = 200


def read_target(
    y: Any, name: str, n_rows: int, family: Family, several: bool = False
) -> tuple[Any, Array | None]:
    """Give the target as numbers, or a follow-up, and None. Or give class numbers and classes."""
    if family.kind == "survival":
        return read_follow_up(y, n_rows), None
    if family.classes is None and not holds_outcomes(family, y):
        return as_numbers(y, name, n_rows, several), None
    return read_classes(y, name, n_rows)[::-1]


def declared_order(y: Any) -> list[str]:
    """Give the levels of an ordered categorical, from the lowest."""
    y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) and y.shape[1] == 1 else y
    dtype = getattr(y, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return list(map(label, dtype.categories))
    return []


def without_empty_trials(y: Any, trials: Any) -> Any:
    """Give the proportion 0 to each row of no trials. It has none, and takes no part in a fit."""
    values = np.asarray(y)
    if values.dtype.kind != "f" or values.shape != trials.shape or np.isfinite(values).all():
        return y
    return np.where((trials == 0) & ~np.isfinite(values), 0.0, values)


def holds_outcomes(family: Family, y: Any) -> bool:
    """Say whether a binomial target is text, or two whole numbers other than 0 and 1."""
    if not family.has_trials or y is None:
        return False
    values = pd.Series(pd.unique(np.ravel(y))).dropna()
    numbers = pd.to_numeric(values.astype(object), errors="coerce").astype(float)
    whole = len(values) == 2 and (numbers % 1 == 0).all() and set(numbers) != {0, 1}
    return bool(whole or numbers.isna().all())


def known_target(family: Family, y: Any, n_rows: int) -> Vector:
    """Give the target of a fitted regression as numbers."""
    if family.outcomes is not None:
        return class_codes(as_column(y, "y", n_rows), family.outcomes).astype(np.float64)
    numbers = as_numbers(y, "y", n_rows)
    check_target(family, numbers, "y")
    return numbers


def check_target(family: Family, y: Vector, name: str, labels: Any = None) -> None:
    """Name the first row that is outside the family's range, by its label if it has one."""
    for rows, remedy in family.faults(y):
        if rows.any():
            row = int(rows.argmax())
            count = int(rows.sum())
            others = f", and {count - 1:,} more rows are like it" * (count > 1)
            raise InputError(
                f"{name} is {'zero' if y[row] == 0 else f'{y[row]:g}'} at row "
                f"{row if labels is None else labels[row]}{others}. {remedy}"
            )


def read_classes(y: Any, name: str, n_rows: int) -> tuple[Array, Vector]:
    """Give the sorted classes, and each row's position among them."""
    values = as_column(y, name, n_rows)
    if pd.isna(values).any():
        raise InputError(
            f"{name} is missing (NaN) at row {pd.isna(values).argmax()}. Drop such rows."
        )
    if values.dtype.kind == "O":
        values = pd.Series(values, dtype=object).infer_objects().to_numpy()
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise InputError(
            f"{name} has an infinite value (inf) at row {np.isinf(values).argmax()}. Correct it."
        )
    try:
        classes, codes = np.unique(values, return_inverse=True)
    except TypeError as error:
        raise InputError(f"Unknown label type: {name} mixes text and numbers. Use one.") from error
    if values.dtype.kind == "c" or (
        values.dtype.kind == "f" and len(classes) > 2 and (classes % 1).any()
    ):
        remedy = "Use a regression method."
        if values.dtype.kind == "f" and classes[0] >= 0 and classes[-1] <= 1:
            how = either('GLM("binomial")', "--family binomial")
            remedy = f"For proportions, use {how}, with the trials as the weights."
        raise InputError(f"Unknown label type: {name} is continuous. {remedy}")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{name} has {len(classes):,} classes, and the limit is {MAX_CLASSES}. Merge rare "
            "classes or, if it is a quantity, use a regression method."
        )
    return classes, codes.astype(np.float64)
