"""A table of predictions, with one row for each row of the input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, warn
from leastwise.core.types import Array
from leastwise.data.frames import find_column, label
from leastwise.data.logarithm import logarithm_of
from leastwise.data.offset import GIVEN
from leastwise.data.sheet import Sheet
from leastwise.estimators.arguments import choice, number


@dataclass(frozen=True)
class Scorer:
    """A model, and the choices of the command that applies it. They are checked at once."""

    model: Any
    keep: Sequence[str] = ()
    threshold: float | None = None
    unknown_levels: str = "error"
    original_scale: bool = False

    def __post_init__(self) -> None:
        result = self.model._result
        choice("--unknown-levels", self.unknown_levels, ("error", "blank", "typical"))
        if self.threshold is not None:
            number("--threshold", self.threshold, 0.0, 1.0)
            if result.classes is None or len(result.classes) != 2:
                raise InputError("--threshold is for a model of two classes. Leave it out.")
        response = result.roles.response
        logarithm = logarithm_of(response) if result.family.is_quadratic else None
        if logarithm and not self.original_scale:
            warn(
                f"The model predicts {response.name}, a logarithm. --original-scale gives "
                f"{logarithm.column} itself."
            )
        elif logarithm and result.smearing is None:
            raise InputError(
                "--original-scale needs a correction that this model lacks: it was saved by an "
                "older leastwise, or fitted to a source that is read only once. Please refit it."
            )
        elif self.original_scale and not logarithm:
            raise InputError(
                "--original-scale is for least squares on a column's logarithm. Leave it out."
            )

    def read(self, sheet: Sheet) -> tuple[pd.DataFrame, dict[str, str]]:
        """Type the columns that the model needs, and give their signs. A factor stays one."""
        encoder, names = self.model._result.needed().encoder, list(sheet.columns)
        if self.model._result.roles.decimal_comma:
            sheet = replace(sheet, expects_commas=True)
        plain = not self.model._result.encoder.variables
        wanted = encoder.terms().names if plain else encoder.sources
        offsets = self.model._result.roles.offset_sources
        if GIVEN in offsets and GIVEN not in names:
            raise InputError(
                f"The model's offset was given as numbers. Put it in a column named {GIVEN!r}, or "
                "fit by a formula with offset()."
            )
        wanted = list(dict.fromkeys([*wanted, *offsets]))
        if plain and not set(wanted) <= set(names):
            if len(names) > len(wanted):
                names = [name for name in names if name not in self._kept_names(sheet)]
            if len(names) != len(wanted):
                raise InputError(
                    f"The model was fitted to {len(wanted)} unnamed columns, and the data has "
                    f"{len(names)}. Give just those, in order, or name them x0, x1 and so on."
                )
            return sheet.frame_and_signs(names)
        found = {
            name: name if name in sheet.columns else find_column(names, name) for name in wanted
        }
        factors = tuple(
            found[v.name]
            for v in encoder.variables
            if v.levels is not None
            and v.name in found
            and not _respelt(sheet, found[v.name], v.levels)
        )
        sheet = replace(sheet, options=replace(sheet.options, factor=factors))
        frame, signs = sheet.frame_and_signs(found.values())
        return frame.set_axis(list(found), axis=1).reindex(sheet.index), signs

    def _kept_names(self, sheet: Sheet) -> list[str]:
        names = list(sheet.columns)
        return list(dict.fromkeys(n if n in names else find_column(names, n) for n in self.keep))

    def with_kept(self, sheet: Sheet, predictions: pd.DataFrame) -> pd.DataFrame:
        """Put first the columns that are carried through, with their cells as they were written."""
        kept = {}
        for name in self._kept_names(sheet):
            if name in predictions.columns:
                raise InputError(f"--keep names {name!r}, which is an output too. Rename it.")
            kept[name] = pd.Series(sheet.columns[name].to_pylist(), dtype=object)
        return pd.concat([pd.DataFrame(kept), predictions], axis=1) if kept else predictions

    def predict(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Give the predictions, and the gaps in the inputs that left some of them empty."""
        result = self.model._result
        filled = set(result.needed().encoder.fills) - set(result.roles.offset_sources)
        gaps = frame.drop(columns=list(filled)).isna()
        complete = np.flatnonzero(~gaps.any(axis=1).to_numpy(np.bool_))
        rows = frame.iloc[complete]
        columns = self._numbers(rows) if result.classes is None else self._classes(rows)
        return pd.DataFrame(columns, index=complete).reindex(range(len(frame))), gaps

    def _means(self, rows: pd.DataFrame, width: int) -> Array:
        result = self.model._result
        if not len(rows):
            return np.empty((0, width))
        means = result.family.inverse_link
        scores = self.model._scores(rows, self.unknown_levels, only_needed=True)
        return np.asarray(
            means(scores.ravel() if width == 2 and result.classes is not None else scores)
        ).reshape(-1, width)

    def _classes(self, rows: pd.DataFrame) -> dict[str, Array]:
        names = np.array([label(each) for each in self.model.classes_], dtype=object)
        probabilities = self._means(rows, len(names))
        codes = probabilities.argmax(axis=1)
        if self.threshold is not None:
            codes = 1 * (probabilities[:, 1] >= self.threshold)
        columns = {"prediction": np.where(np.isnan(probabilities[:, 0]), np.nan, names[codes])}
        return columns | {
            f"probability_{k}": p for k, p in zip(names, probabilities.T, strict=True)
        }

    def _numbers(self, rows: pd.DataFrame) -> dict[str, Array]:
        model, result = self.model, self.model._result
        if len(targets := result.target_names) > 1:
            values = self._means(rows, len(targets)).T
            return {f"prediction_{k}": each for k, each in zip(targets, values, strict=True)}
        columns, inference = {"prediction": self._means(rows, 1)[:, 0]}, result.inference
        own = inference and not model._interval_needs_weights
        if own or result.residual_quantiles is not None:
            bands = pd.DataFrame({"lower": [], "upper": []})
            if len(rows):
                bands = model.predict_interval(rows, unknown_levels=self.unknown_levels)
            columns |= {name: bands[name].to_numpy() for name in ("lower", "upper")}
        if self.original_scale and (logarithm := logarithm_of(result.roles.response)):
            # The mean needs the correction. The ends of an interval are quantiles, and do not.
            factors = {"prediction": result.smearing}
            return {k: logarithm.undo(each, factors.get(k, 1.0)) for k, each in columns.items()}
        return columns


def _respelt(sheet: Sheet, name: str, levels: list[str]) -> bool:
    """Say whether a factor's cells are whole numbers that lost a leading 0 or gained a ".0"."""
    if not sheet.is_text:
        return False
    cells = replace(sheet, options=replace(sheet.options, factor=(name,))).frame([name])[name]
    written = cells.cat.categories.astype(str)
    return bool(not written.isin(levels).all() and written.str.fullmatch(r"-?\d+(\.0)?").all())
