"""Paths on training folds that lack a class."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.core.errors import listing, warn
from leastwise.core.families import Family, family_of_classes
from leastwise.core.path import CoefPath
from leastwise.core.source import DataSource
from leastwise.data.columns.frames import label


def on_present_classes(
    rows: DataSource, family: Family, fit: Callable[[DataSource, Family], CoefPath]
) -> CoefPath:
    """Fit a fold's path. A class that it lacks gets one small probability from every model."""
    if (classes := family.classes) is None or rows.class_weights(len(classes)).all():
        return fit(rows, family)
    present = np.flatnonzero(rows.class_weights(len(classes)))
    warn(
        f"A training fold has no row of class {listing(map(label, np.delete(classes, present)))}, "
        "so tuning cannot judge that class. Add rows of it, or merge it with another."
    )
    path = CoefPath(rows.n_columns, np.empty(0, np.intp), np.empty((1, 1, 0)), np.zeros((1, 1)))
    if len(present) > 1:
        path = fit(rows.recoded(present, len(classes)), family_of_classes(classes[present]))
    values = np.zeros((len(path), len(classes), len(path.support)))
    intercepts = np.full((len(path), len(classes)), -np.log(2 * rows.total_weight + 2))
    if len(present) == 2:
        values[:, present], intercepts[:, present] = (
            np.stack([-each, each], 1) / 2 for each in (path.values, path.intercepts)
        )
    else:
        values[:, present] = path.values
        intercepts[:, present] = path.intercepts
    if len(classes) == 2:
        values = values[:, 1] - values[:, 0]
        intercepts = intercepts[:, 1] - intercepts[:, 0]
    return replace(path, values=values, intercepts=intercepts)
