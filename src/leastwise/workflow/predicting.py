"""A table of predictions, with one row for each row of the input."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.data.frames import find_column, label
from leastwise.data.sheet import Sheet


def read_inputs(model: Any, sheet: Sheet) -> tuple[pd.DataFrame, dict[str, str]]:
    """Type the columns that a model reads, and give their signs. A factor stays one."""
    encoder = model._result.encoder
    names = list(sheet.columns)
    if model._result.roles.decimal_comma:
        sheet = replace(sheet, expects_commas=True)
    wanted = encoder.sources if encoder.variables else encoder.terms().names
    if not encoder.variables and not set(wanted) <= set(names):
        if len(names) != len(wanted):
            raise InputError(
                f"The model was fitted to {len(wanted)} unnamed columns, and the data has "
                f"{len(names)}. Give just those, in order, or name them x0, x1 and so on."
            )
        return sheet.frame_and_signs(None)
    found = {name: name if name in sheet.columns else find_column(names, name) for name in wanted}
    factors = tuple(
        found[v.name]
        for v in encoder.variables
        if v.levels is not None and v.name in found and not _respelt(sheet, found[v.name], v.levels)
    )
    sheet = replace(sheet, options=replace(sheet.options, factor=factors))
    frame, signs = sheet.frame_and_signs(found.values())
    return frame.set_axis(list(found), axis=1), signs


def _respelt(sheet: Sheet, name: str, levels: list[str]) -> bool:
    """Say whether a factor's cells are whole numbers that lost a leading 0 or gained a ".0"."""
    if not sheet.is_text:
        return False
    cells = replace(sheet, options=replace(sheet.options, factor=(name,))).frame([name])[name]
    written = cells.cat.categories.astype(str)
    return bool(not written.isin(levels).all() and written.str.fullmatch(r"-?\d+(\.0)?").all())


def prediction_table(model: Any, frame: pd.DataFrame) -> tuple[pd.DataFrame, "pd.Series[int]"]:
    """Give the predictions, empty where an input is missing, and each column's count of gaps."""
    result = model._result
    gaps = frame.drop(columns=list(result.encoder.fills)).isna()
    complete = np.flatnonzero(~gaps.any(axis=1).to_numpy())
    rows = frame.iloc[complete]
    columns: dict[str, Any] = {}
    if result.classes is not None:
        names = np.array([label(each) for each in model.classes_], dtype=object)
        probabilities = model.predict_proba(rows) if len(rows) else np.empty((0, len(names)))
        columns["prediction"] = names[probabilities.argmax(axis=1)]
        columns |= {
            f"probability_{name}": each for name, each in zip(names, probabilities.T, strict=True)
        }
    elif len(result.target_names) > 1:
        values = model.predict(rows) if len(rows) else np.empty((0, len(result.target_names)))
        columns = {
            f"prediction_{name}": each
            for name, each in zip(result.target_names, values.T, strict=True)
        }
    else:
        columns["prediction"] = np.ravel(model.predict(rows)) if len(rows) else np.empty(0)
        inference = result.inference
        # With precision weights, a new row's interval would depend on its own weight.
        if inference and not (inference.weighted and model.weight_type == "precision"):
            bands = (
                model.predict_interval(rows)
                if len(rows)
                else pd.DataFrame({"lower": [], "upper": []})
            )
            columns |= {name: bands[name].to_numpy() for name in ("lower", "upper")}
    return pd.DataFrame(columns, index=complete).reindex(range(len(frame))), gaps.sum()
