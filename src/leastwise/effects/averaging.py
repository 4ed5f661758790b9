"""A model's average prediction over some rows, when a few of their columns are given new values."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.types import AnyMatrix, Array, Indices, Table, Vector
from leastwise.data.columns import dates, frames
from leastwise.data.columns.arrays import as_weights
from leastwise.data.columns.replay import read_columns
from leastwise.data.encoding.basis import Labels, Pieces
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.formulas.date_parts import DatePart, date_with
from leastwise.data.formulas.expressions import Expression
from leastwise.data.formulas.variables import Indicator, Variable, sources_of
from leastwise.results.result import FitResult


class Average(NamedTuple):
    """A weighted sum of predictions, with an entry for each target or class."""

    values: Vector
    gradients: Array | None
    """By each score's intercept and coefficients, if the model has a covariance."""
    moved: Indices
    """The columns of the design that the changes set."""


Change = tuple[dict[str, Any], Vector]
"""New values for some columns, and the weight of each row's prediction under them."""


class _Touched(NamedTuple):
    """The terms that read some columns, and the rows before any change."""

    part: FitResult
    coefficients: Indices
    frame: pd.DataFrame
    design: AnyMatrix
    scores: Array


class Averager:
    """Only the terms that a change touches are computed again.

    Each cycle of a date, such as its weekday, is an input of its own that `names` does not list.
    So a change to the date itself moves only its trend. Nor does a change move a row's labels,
    such as its day, since their effects say nothing of the values between.
    """

    def __init__(self, result: FitResult, data: Table, offset: Any = None) -> None:
        result = result.bendable()
        data, offset = result.roles.complete_rows(result.needed().encoder, data, offset)
        frame = None if isinstance(data, np.ndarray) else frames.as_frame(data)
        self.with_errors = result.has_errors
        self._design: AnyMatrix = None
        if frame is None or not result.encoder.variables:
            self._design, frame = result.design(data), None
            variables = result.encoder.variables or list(
                map(Variable, result.encoder.terms().names)
            )
            terms = [[v] for v in range(len(variables))]
            encoder = Encoder.of_terms(variables, terms, True)
            result = replace(
                result, encoder=encoder, terms=result.terms if result.basis else encoder.terms()
            )
        self.names = result.encoder.sources
        self.used = set(result.needed().encoder.sources)
        self.cycles = {
            v.name: v for v in result.encoder.variables if isinstance(v, DatePart) and v.is_cycle
        }
        if frame is not None:
            result, frame = self._with_cycles(result, read_columns(frame, result.encoder.columns))
        self.result = result
        self._frame = frame
        needed = result.needed()
        self.used |= set(needed.encoder.sources)
        if frame is None:
            self.scores = result.scores(self._design)
            self._places = {name: j for j, name in enumerate(self.names)}
        else:
            self._design = needed.design(frame)
            self.scores = needed.scores(self._design)
        self._offset = result.roles.offsets(data, offset, len(self.scores))
        self.scores = self.scores.reshape(len(self.scores), -1) + self._offset[:, None]
        if not all(each.kind == "subject" for each in result.groups):
            self.scores = result.with_groups(self.scores, data, None)
        self._in_offset = set(result.roles.offset_sources if offset is None else ())
        self.used |= self._in_offset & set(self.names)
        self.share: Vector = np.ones(len(self.scores))
        if frame is not None and result.roles.weights in frame.columns:
            self.share = np.asarray(as_weights(frame[result.roles.weights], len(frame)))
        self.share = self.share / self.share.sum()
        self._readers: dict[str, list[Variable]] = {}
        for variable in result.encoder.variables:
            for name in variable.sources * (not isinstance(variable, Indicator)):
                self._readers.setdefault(name, []).append(variable)
        self._needed = needed
        parts = needed.basis.parts if needed.basis else []
        self._labels = {t: part for t, part in enumerate(parts) if isinstance(part, Labels)}
        self._all_terms = needed.terms_reading()
        self._terms = {
            name: [t for t in terms if t not in self._labels]
            for name, terms in self._all_terms.items()
        }
        others = np.setdiff1d(np.arange(len(needed.terms)), list(self._labels)).astype(np.intp)
        variables = needed.only(others)[0].encoder.variables
        self._read = set(sources_of([v for v in variables if not isinstance(v, Indicator)]))
        self._coefficients = np.arange(result.coef.shape[-1])
        """The places in `result` of the coefficients that are needed."""
        if result.posteriors is not None and needed is not result:
            is_needed = np.isin(result.terms.names, needed.terms.names)
            self._coefficients = np.flatnonzero(is_needed[result.terms.owners])
        self._starts = needed.terms.sizes.cumsum() - needed.terms.sizes
        self._slopes: Array | None = None
        self._touched: dict[tuple[Any, ...], _Touched] = {}

    def _with_cycles(
        self, result: FitResult, frame: pd.DataFrame
    ) -> tuple[FitResult, pd.DataFrame]:
        encoder = result.encoder
        sources = {k: part.column for k, part in self.cycles.items()}
        if not sources:
            return result, frame
        encoder = replace(
            encoder,
            variables=[
                replace(self.cycles[v.name], column=v.name) if v.name in sources else v
                for v in encoder.variables
            ],
            fills=encoder.fills
            | {k: encoder.fills[s] for k, s in sources.items() if s in encoder.fills},
            columns=encoder.columns | {k: encoder.columns[s] for k, s in sources.items()},
        )
        copies = {name: frame[source] for name, source in sources.items() if source in frame}
        return replace(result, encoder=encoder), frames.with_columns(frame, copies)

    def cycles_of(self, name: str) -> list[str]:
        """Name the cycles of a date that the model uses."""
        return [k for k, part in self.cycles.items() if part.column == name and k in self.used]

    def is_date(self, name: str) -> bool:
        return self._frame is not None and self.column(name).dtype.kind == "M"

    def is_read(self, name: str) -> bool:
        """Say whether some term in use reads a column itself, and not only a cycle of it."""
        return name in self._read or name in self._in_offset

    def indicators(self, name: str) -> list[Indicator]:
        """Give the variables that mark a column's gaps or its codes for missing."""
        marks = (v for v in self.result.encoder.variables if isinstance(v, Indicator))
        return [variable for variable in marks if variable.sources == [name]]

    def has_dropped(self, indicator: Indicator) -> bool:
        """Say whether an additive model gives such rows no effect of their own."""
        names = (variable.name for variable in self._needed.encoder.variables)
        return self.result.posteriors is not None and indicator.name not in names

    def along_line(self, name: str, slope: Average) -> Average:
        """Give the mean slope of a line the error of a straight fit, whose bends do not count."""
        posteriors = self.result.posteriors
        basis = self.result.basis
        if posteriors is None or basis is None or slope.gradients is None:
            return slope
        gradients = slope.gradients.copy()
        for t in (t for t in posteriors.line_knots if basis.terms.names[t] == name):
            x = self.numbers(name)
            centred = np.nan_to_num(x - np.nanmean(x))
            line = basis.parts[t].renumbered(basis.parts[t].reads[:1])
            shares = line.transposed_times(np.nan_to_num(x)[:, None], centred[:, None])[:, 0]
            at = gradients[..., 1:][..., basis.places[t]]
            if shares.sum() > 0:
                at[:] = at.sum(axis=-1, keepdims=True) * shares / shares.sum()
        return slope._replace(gradients=gradients)

    def marking(self, indicator: Indicator) -> tuple[Change, Change] | None:
        """Give the rows that have an ordinary value, and the same with a gap or a code instead."""
        name = indicator.sources[0]
        weights = self.share * ~np.isnan(self.numbers(name))
        if not weights.any():
            return None
        names = [name, *self.cycles_of(name)]
        value = getattr(indicator, "code", np.nan)
        cells = frames.to_quantities(name, self.column(name))
        weights = weights / weights.sum()
        return (dict.fromkeys(names, cells), weights), (dict.fromkeys(names, value), weights)

    def numbers(self, name: str) -> Vector:
        """Give a column of numbers or of days, with NaN for a gap or a code for missing."""
        values = frames.to_quantities(name, self.column(name))
        column = self.result.encoder.columns.get(name)
        return np.where(frames.is_among(values, column.codes), np.nan, values) if column else values

    def labels(self, name: str) -> "pd.Series[Any]":
        """Give each row's level of a factor, as the model sees it."""
        frame = self.column(name).to_frame(name)
        encoder = self.result.encoder
        fills = {name: encoder.fills[name]} if name in encoder.fills else {}
        values = replace(encoder, fills=fills).prepared(frame)[name]
        return values.astype(object).map(frames.label, na_action="ignore")

    def column(self, name: str) -> "pd.Series[Any]":
        if self._frame is None:
            return pd.Series(
                Pieces.whole(np.array([self._places[name]])).values(self._design)[:, 0]
            )
        frames.require_columns(self._frame, [name])
        return self._frame[name]

    def find(self, wanted: Any) -> str:
        """Give the input that a name or a position stands for."""
        if isinstance(wanted, int | np.integer) and str(wanted) not in self.names:
            if not 0 <= wanted < len(self.names):
                raise InputError(f"There is no column {wanted}: the model has {len(self.names)}.")
            return self.names[wanted]
        if wanted in self.cycles:
            return str(wanted)
        if wanted not in self.names and wanted in self.result.roles.offset_sources:
            raise InputError(f"{wanted!r} is only in the offset, so it has no estimated effect.")
        return frames.find_column(self.names, wanted)

    def levels(self, name: str) -> list[str] | None:
        """Give the levels of an input that is a factor, the reference first."""
        if name in self.cycles:
            return self.cycles[name].levels or list(dates.MONTHS)
        factors = (
            v for v in self._readers.get(name, []) if v.levels is not None and not v.is_logical
        )
        found = next(
            (v.levels for v in factors if not isinstance(v, Expression) or v.is_recoding), None
        )
        if found is None and name in self.used and frames.is_factor(name, self.column(name)):
            numbers = pd.to_numeric(self.column(name).astype(object), errors="coerce")
            return frames.find_levels(self.column(name)) if numbers.isna().all() else None
        return found

    def is_straight(self, name: str) -> bool:
        """Say whether the scores are one straight line in a number, whatever the other columns."""
        terms = self._terms.get(name, [])
        result = self._needed
        if len(terms) != 1 or result.basis is not None or result.predictor is not None:
            return False
        if name in self._in_offset:
            return False
        alone = result.terms.named[terms[0]].columns == (name,)
        return alone and all(type(variable) is Variable for variable in self._readers[name])

    def straight_slopes(self, name: str) -> Vector:
        """Give the mean derivative along a number of which `is_straight` holds."""
        if self._slopes is None:
            self._slopes = self.result.family.mean_slopes(self.scores)
        share = self.share * self.column(name).notna().to_numpy()
        coef = np.atleast_2d(self._needed.coef)[:, self._starts[self._terms[name][0]]]
        return np.asarray(share @ (self._slopes @ coef) / share.sum())

    def two_values(self, name: str) -> tuple[float, ...]:
        """Give the values of a column that has just two: in training, if that is known."""
        column = self.result.encoder.columns.get(name)
        if pd.api.types.infer_dtype(self.column(name)) == "boolean":
            return 0.0, 1.0
        if column is not None and column.low is not None:
            return column.two_values
        x = self.numbers(name)
        low = float(np.nanmin(x))
        high = float(np.nanmax(x))
        if np.isin(x[~np.isnan(x)], (0, 1)).all():
            return 0.0, 1.0
        is_pair = low < high and not ((x > low) & (x < high)).any()
        return (low, high) if is_pair and len(x) > 3 else ()

    def transforms(self, name: str) -> list[Expression]:
        """Give the expressions that compute numbers from a column."""
        readers = [*self._readers.get(name, []), self.result.roles.offset]
        found = (v for v in readers if isinstance(v, Expression) and name in v.sources)
        return [each for each in found if each.levels is None]

    def partners(self, name: str) -> list[str]:
        """Name the other inputs of the terms in use that read a column, the strongest first."""
        sizes = {shape.name: shape.variance for shape in self.result.shapes}
        names = self._needed.terms.names
        reading = sorted(self._terms.get(name, []), key=lambda t: -sizes.get(names[t], 0.0))
        found = (k for t in reading for k, terms in self._terms.items() if t in terms and k != name)
        return [
            k for k in dict.fromkeys(found) if k in self._read and k not in self.cycles_of(name)
        ]

    @property
    def frame(self) -> pd.DataFrame:
        assert self._frame is not None
        return self._frame

    def inputs(self) -> pd.DataFrame:
        """Give the inputs that the rows have, whether or not the model uses them."""
        return self.frame[[name for name in self.names if name in self.frame.columns]]

    def jumps(self, name: str) -> bool:
        """Say whether the prediction may change in steps along a number."""
        readers = (v for v in self._readers.get(name, []) if isinstance(v, Expression))
        return self.result.predictor is not None or any(v.has_steps for v in readers)

    def label_effects(self, name: str) -> dict[str, Array]:
        """Give what the labels of a column add to each row's scores, by the part that they are."""
        needed = self._needed
        coef = np.atleast_2d(needed.coef)
        return {
            self._labels[t].part: self._labels[t].times(
                self._design, coef[:, needed.terms.owners == t]
            )
            for t in self._all_terms.get(name, [])
            if t in self._labels
        }

    def _touched_by(self, names: tuple[str, ...], moves_labels: bool) -> _Touched:
        key = *names, moves_labels
        if key not in self._touched:
            reading = self._all_terms if moves_labels else self._terms
            terms = np.unique([t for name in names for t in reading.get(name, [])])
            part, coefficients = self._needed.only(terms.astype(np.intp))
            frame = pd.DataFrame(
                {name: self.column(name).reset_index(drop=True) for name in part.encoder.sources},
                pd.RangeIndex(len(self.share)),
            )
            design = part.encoder.transform(frame)
            self._touched = {key: _Touched(part, coefficients, frame, design, part.scores(design))}
        return self._touched[key]

    def changed(
        self, changes: dict[str, Any], moves_labels: bool = False
    ) -> tuple[Array, AnyMatrix]:
        """Give the rows' scores after a change, and the design of the terms that it touches."""
        part, _, frame, _, scores = self._touched_by(tuple(changes), moves_labels)
        frame = frame.copy(deep=False)
        for name, values in changes.items():
            frame[name] = self._as_cells(name, values)
        design = part.encoder.transform(frame)
        shift = (part.scores(design) - scores).reshape(self.scores.shape)
        if self._in_offset & set(changes):
            inputs = {name: self.column(name).reset_index(drop=True) for name in self._in_offset}
            moved = self.result.roles.offsets(pd.DataFrame(inputs | changes, frame.index), None, 0)
            shift = shift + (moved - self._offset)[:, None]
        return self.scores + shift, design

    def _as_cells(self, name: str, values: Any) -> Any:
        """Give a level of a cycle, or some days, as dates."""
        if name in self.cycles and isinstance(values, str):
            return date_with(self.cycles[name].part, values)
        are_days = np.asarray(values).dtype.kind == "f" and self.is_date(name)
        return dates.from_days(values)[()] if are_days else values

    def predictions(self, scores: Array) -> Array:
        """Give the mean of each target, or the probability of the second class or of each."""
        classes = self.result.classes
        link = self.result.family.inverse_link
        return (
            link(scores[:, 0])[:, 1:] if classes is not None and len(classes) == 2 else link(scores)
        )

    def average(self, *changes: Change) -> Average:
        """Sum the weighted predictions under some changes, all to the same columns."""
        by_row: Any = 0.0
        slopes: Any = 0.0
        direct: Any = 0.0
        net = size = np.zeros(1)
        part, columns, _, before, _ = self._touched_by(tuple(changes[0][0]), False)
        for values, weights in changes:
            scores, after = self.changed(values)
            by_row = by_row + weights[:, None] * self.predictions(scores)
            if self.with_errors:
                slope = self.result.family.mean_slopes(scores)
                slope = (weights[:, None, None] * slope).reshape(len(weights), -1)
                slopes = slopes + slope
                direct = direct + part.change_in_sums(before, after, slope)
            if self.result.inference is not None:
                net = net + weights @ after
                size = size + np.abs(weights) @ abs(after)
        total = by_row.sum(axis=0)
        if not self.with_errors:
            return Average(total, None, columns)
        by_coefficient = self._needed.transposed_times(self._design, slopes)
        by_coefficient[columns] += direct
        gradients = np.zeros((slopes.shape[1], 1 + self.result.coef.shape[-1]))
        gradients[:, 0] = slopes.sum(axis=0)
        gradients[:, 1 + self._coefficients] = by_coefficient.T
        moved = columns[np.abs(net) > 1e-12 * size] if self.result.inference else columns
        return Average(total, gradients.reshape(len(total), -1, gradients.shape[1]), moved)
