"""A table of predictions, with one row for each row of the input."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, warn
from leastwise.core.types import Array
from leastwise.data.columns.column import cell_formats_of, with_cell_formats
from leastwise.data.columns.frames import find_column, label, with_columns
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.encoding.review import Oddity, OddityCount, columns_of
from leastwise.data.formulas.offset import GIVEN
from leastwise.data.formulas.surv import Surv
from leastwise.data.readers.sheet import Sheet
from leastwise.effects.explanations import Parts, parts_of
from leastwise.estimators.base import LinearModel
from leastwise.inputs.arguments import choice, integer, number
from leastwise.report.reasons import reasons, scale_in_words
from leastwise.results.class_order import about_the_event

_MOST_REASONS = 100


@dataclass
class Scorer:
    """A model, and the choices of the command that applies it. They are checked at once."""

    model: LinearModel
    keep: Sequence[str] = ()
    threshold: float | None = None
    unknown_levels: str | None = None
    original_scale: bool = False
    n_reasons: int = 0
    times: Sequence[float] = ()
    oddities: OddityCount = field(default_factory=OddityCount)
    """What was unusual in the rows so far."""

    def __post_init__(self) -> None:
        result = self.model._result
        choice("--unknown-levels", self._how, ("error", "blank", "typical"))
        # The rows are reviewed here, once, whichever way the model was fitted.
        roles = replace(result.roles, answers_every_row=False)
        self.model = self.model._with_result(replace(result, roles=roles))
        if self.threshold is not None:
            number("--threshold", self.threshold, 0.0, 1.0)
            if len(self._labels) != 2:
                raise InputError("--threshold is for a model of two classes. Leave it out.")
        if self.times and result.survival is None:
            raise InputError("--times is for a model of the time to an event. Leave it out.")
        if integer("--reasons", self.n_reasons) > _MOST_REASONS:
            raise InputError(f"--reasons is {_MOST_REASONS} at most. explain() gives every part.")
        if self.n_reasons and len(result.target_names) > 1:
            raise InputError(
                "--reasons is for a model of one target, or one quantile. explain() takes several."
            )
        if self.n_reasons:
            warn(scale_in_words(about_the_event(result)))
        logarithm = result.logarithm
        if logarithm and not self.original_scale:
            warn(
                f"The model predicts {result.roles.response_name}, a logarithm. "
                f"--original-scale gives {logarithm.column} itself."
            )
        elif self.original_scale:
            result.in_original_scale(np.empty(0))

    @property
    def _labels(self) -> list[str]:
        labels = self.model._result.predicted_labels
        return [] if labels is None else list(map(label, labels))

    @property
    def _how(self) -> str:
        """What becomes of an unknown level."""
        return self.unknown_levels or self.model._result.usual_unknown

    def _read(self, sheet: Sheet) -> tuple[pd.DataFrame, dict[str, str]]:
        """Type the columns that the model needs as in training. Also give the file's names."""
        result = self.model._result.needed()
        names = list(sheet.columns)
        encoder = result.encoder
        plain = not result.encoder.variables
        wanted = encoder.terms().names if plain else encoder.sources
        offsets = self.model._result.roles.offset_sources
        if GIVEN in offsets and GIVEN not in names:
            raise InputError(
                f"The model's offset was given as numbers. Put it in a column named {GIVEN!r}, or "
                "fit by a formula with offset()."
            )
        wanted = list(dict.fromkeys([*wanted, *offsets, *self._side_columns(names)]))
        found = None
        if plain and not set(wanted) <= set(names):
            if len(names) > len(wanted):
                names = [name for name in names if name not in self._kept_names(sheet)]
            if len(names) != len(wanted):
                raise InputError(
                    f"The model was fitted to {len(wanted)} unnamed columns, and the data has "
                    f"{len(names)}. Give just those, in order, or name them x0, x1 and so on."
                )
            found = dict(zip(wanted, names, strict=True))
        found = found or {k: k if k in sheet.columns else find_column(names, k) for k in wanted}
        columns = {**result.roles.columns, **columns_of(self._encoder, result.roles)}
        expected = {in_file: columns[name] for name, in_file in found.items() if name in columns}
        sheet = sheet.given(
            expected=expected, keeps_strays=True, expects_commas=result.roles.decimal_comma
        )
        frame = sheet.frame(found.values())
        writing = cell_formats_of(frame)
        frame = frame.set_axis(list(found), axis=1).reindex(sheet.index)
        formats = {k: writing[in_file] for k, in_file in found.items() if in_file in writing}
        return with_cell_formats(frame, formats), found

    def _side_columns(self, in_file: list[str]) -> list[str]:
        """Name the columns that are read beside the design. A file need not have them all."""
        result = self.model._result
        present = {name.casefold() for name in in_file}
        optional = [name for name in result.optional_sources if name.casefold() in present]
        response = result.roles.response
        return [
            *(response.strata if self.times and isinstance(response, Surv) else ()),
            *(name for each in result.groups if each.kind != "subject" for name in each.sources),
            *optional,
        ]

    @property
    def _encoder(self) -> Encoder:
        """The inputs that the model needs. Those of a fit to an array are x0, x1 and so on."""
        encoder: Encoder = self.model._result.needed().named().encoder
        return encoder

    def _kept_names(self, sheet: Sheet) -> list[str]:
        names = list(sheet.columns)
        return list(dict.fromkeys(n if n in names else find_column(names, n) for n in self.keep))

    def _with_kept(self, sheet: Sheet, predictions: pd.DataFrame) -> pd.DataFrame:
        """Put first the columns that are carried through, with their cells as they were written."""
        kept = {}
        for name in self._kept_names(sheet):
            if name in predictions.columns:
                raise InputError(f"--keep names {name!r}, which is an output too. Rename it.")
            kept[name] = pd.Series(sheet.columns[name].to_pylist(), dtype=object)
        return pd.concat([pd.DataFrame(kept), predictions], axis=1) if kept else predictions

    def predict(self, sheet: Sheet) -> pd.DataFrame:
        """Give the kept columns, the predictions, and a note on what was unusual in each row."""
        result = replace(self.model._result.needed(), encoder=self._encoder)
        frame, in_file = self._read(sheet)
        review = result.review(frame, self._how)
        for each in (each for each in result.groups if each.kind != "subject"):
            is_new = each.groups.find(each.read(frame, result.roles.columns)) < 0
            review.add(Oddity(each.groups.name, "level", is_new, False))
        self.oddities.add(review, "level" if self.unknown_levels else None)
        rows, weights = review.frame, result.roles.weights
        rows = with_columns(
            rows, {k: frame[k][review.answered] for k in frame.columns if k not in rows}
        )
        if weights in sheet.columns and (found := sheet.rough_numbers(str(weights))) is not None:
            rows = rows.assign(**{str(weights): found[review.answered]})
        columns = self._classes(rows) if self._labels else self._numbers(rows)
        if self.n_reasons:
            cells = {
                k: sheet.columns[name].filter(review.answered).to_pylist()
                for k, name in in_file.items()
            }
            columns |= self._reasons(rows, cells)
        table = pd.DataFrame(columns, index=np.flatnonzero(review.answered))
        table = table.reindex(range(len(review.answered))).assign(note=review.notes())
        self.oddities.n_empty += int(table.iloc[:, 0].isna().sum())
        return self._with_kept(sheet, table)

    def notice(self) -> None:
        """Count the unusual rows in one notice."""
        n_empty = self.oddities.n_empty
        kinds = {kind for _, kind in self.oddities.counts}
        outcome = "Such a cell gets the typical effect. " * bool(kinds - {"far"})
        if n_empty:
            outcome = f"{n_empty:,} prediction{' is' if n_empty == 1 else 's are'} empty. "
            if self.unknown_levels != "blank":
                outcome += "To give every row an answer, fit the model again by name. "
        self.oddities.notice(f"{outcome}The column 'note' says which rows.")

    def _means(self, rows: pd.DataFrame, width: int) -> Array:
        result = self.model._result
        if not len(rows):
            return np.empty((0, width))
        means = result.family.inverse_link
        scores = self.model._scores(rows, self._how, only_needed=True)
        return np.asarray(
            means(scores.ravel() if width == 2 and result.classes is not None else scores)
        ).reshape(-1, width)

    def _reasons(self, rows: pd.DataFrame, cells: dict[str, list[Any]]) -> dict[str, Array]:
        result = about_the_event(self.model._result).needed().named()
        parts = parts_of(result, rows, self._how, None) if len(rows) else Parts(np.zeros(1), {})

        def cell(row: int, name: str) -> Any:
            return cells[name][row] if name in cells else None

        return reasons(result, parts, len(rows), self.n_reasons, cell)

    def _classes(self, rows: pd.DataFrame) -> dict[str, Array]:
        names = np.array(self._labels, dtype=object)
        if self.model._result.classes is None:
            probabilities = np.array([1, 0]) + np.array([-1, 1]) * self._means(rows, 1)
        else:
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
            values = self._means(rows, len(targets))
            values = np.sort(values) if result.check_losses else values
            values = result.in_original_scale(values) if self.original_scale else values
            return {f"prediction_{k}": each for k, each in zip(targets, values.T, strict=True)}
        columns = {"prediction": self._means(rows, 1)[:, 0]}
        inference = result.inference
        has_intervals = (
            inference
            and not result.absorption
            and (result.roles.weights in rows or not model._interval_needs_weights)
        )
        if has_intervals or result.residual_quantiles is not None:
            bands = pd.DataFrame({"lower": [], "upper": []})
            if len(rows):
                bands = model.predict_interval(rows, unknown_levels=self._how)
            columns |= {name: bands[name].to_numpy() for name in ("lower", "upper")}
        if self.times:
            chances = np.empty((0, len(self.times)))
            if len(rows):
                chances = model.predict_survival(
                    rows, self.times, unknown_levels=self._how
                ).to_numpy()
            columns |= {
                f"survival_{t:g}": each for t, each in zip(self.times, chances.T, strict=True)
            }
        if self.original_scale:
            return {k: result.in_original_scale(v, k == "prediction") for k, v in columns.items()}
        return columns
