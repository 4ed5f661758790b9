"""What matters to a model: its variables in order of importance, each with its effect."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from leastwise.core.errors import InputError, in_words
from leastwise.core.families.hazards import LogHazards
from leastwise.core.types import Array, Vector
from leastwise.data.formulas.variables import GapIndicator
from leastwise.effects.averaging import Average, Averager
from leastwise.effects.errors import tabulate
from leastwise.effects.tables import effect_curve
from leastwise.report import naming
from leastwise.report.document import shorten
from leastwise.report.effect_words import EffectWords
from leastwise.report.offsetting import TOGETHER, Offsetting, find_offsetting
from leastwise.report.partners import find_twins, information_of
from leastwise.results.result import FitResult

_MOST_ROWS = 1000
_SLIGHT = 0.05  # of a variable's largest part
_ENTANGLED = 4.0  # the summed importances, over the variance of the predictions
_ENDS = ["estimate", "lower", "upper"]


class Curve(NamedTuple):
    """The average prediction along a variable, in the target's own units."""

    table: pd.DataFrame
    """As `effect_curve` gives it."""
    marked: dict[str, pd.DataFrame]
    """The same for a gap, and for each code for missing."""
    values: "pd.Series[Any] | None"
    """Each row's, to show where the rows lie."""
    shares: Vector
    starts_at_reference: bool = False


def _centred(result: FitResult, scores: Array) -> Array:
    """What all the classes' scores share means nothing."""
    is_shared = scores.shape[1] > 1 and result.classes is not None
    return np.asarray(scores - scores.mean(axis=1, keepdims=True) * is_shared)


class Findings:
    """The importance of a variable is how far the scores move when its values are shuffled.

    Two numbers that offset one another are shuffled together, and are one finding. Where there is
    an exposure, predictions are for one unit of it.
    """

    def __init__(self, result: FitResult, sample: pd.DataFrame, most: int) -> None:
        if result.absorption and result.absorption.n_eventless:  # their scores are minus infinity
            sample = sample[np.isfinite(result.with_groups(np.zeros(len(sample)), sample, None))]
        if result.family.kind == "survival":
            result = replace(result, family=LogHazards())
        whole = sample
        sample = sample if len(sample) <= _MOST_ROWS else sample.sample(_MOST_ROWS, random_state=0)
        self._result = result
        exposure = naming.exposure_name(result)
        is_weighted = result.roles.weights is not None or exposure is not None
        if is_weighted:  # each row of a small table must meet many others in the shuffle
            sample = pd.concat([sample] * (_MOST_ROWS // len(sample)))
        self._as_fitted = self._rows = rows = Averager(result, sample)
        if exposure is not None:
            self._rows = rows = Averager(result, sample, 0.0)
            rows.share = rows.share * rows.numbers(exposure) / (rows.share @ rows.numbers(exposure))
        self._words = EffectWords(rows, whole)
        now = _centred(result, rows.scores)
        order = np.random.default_rng(0).permutation(len(sample))
        if is_weighted:
            order = rows.share.cumsum().searchsorted((order + 0.5) / len(order))

        def moved(*names: str) -> Array:
            shuffled = {k: rows.column(k).iloc[order].reset_index(drop=True) for k in names}
            cycles = {cycle: shuffled[k] for k in names for cycle in rows.cycles_of(k)}
            return np.asarray(
                _centred(result, rows.changed(shuffled | cycles, moves_labels=True)[0]) - now
            )

        moves = {}
        self.n_used = len(rows.used & set(rows.names))
        self.tied: list[str] = []
        """Variables that cannot change alone, such as those of log(a - b)."""
        for name in _strongest(result, sample, 2 * most):
            try:
                moves[name] = moved(name)
            except InputError:
                self.tied.append(name)
        flat = pd.DataFrame({k: each.ravel() for k, each in moves.items() if each.any()})
        self._pairs = {pair.name: pair for pair in find_offsetting(rows, flat)}
        for name, pair in self._pairs.items():
            del moves[pair.first], moves[pair.second]
            moves[name] = moved(pair.first, pair.second)
        sizes = pd.Series(
            {k: rows.share @ np.linalg.norm(m, axis=1) for k, m in moves.items()}, dtype=float
        )
        self.importance = sizes[sizes > 0].sort_values(ascending=False, kind="stable")[:most]
        self._moves = pd.DataFrame({k: moves[k].ravel() for k in sizes.index[sizes > 0]})
        squares = sum(float(np.sum(rows.share @ each**2)) / 2 for each in moves.values())
        variance = np.sum(rows.share @ (now - rows.share @ now) ** 2)
        self.entangled = bool(squares > _ENTANGLED * variance)
        """Whether the variables still largely offset one another."""

    def members(self, name: str) -> list[str]:
        """Name the columns of a finding."""
        return list(self._pairs[name][:2]) if name in self._pairs else [name]

    def curves(self, name: str) -> list[Curve]:
        """Give a finding's curve, and those of the cycles of a date that it does not show."""
        try:
            if name in self._pairs:
                return self._curves_of_pair(self._pairs[name])
            return list(filter(None, map(self._curve, [name, *self._short_cycles(name)])))
        except InputError:  # some rows cannot take the values
            return []

    def _short_cycles(self, name: str) -> list[str]:
        rows = self._rows
        if not (cycles := rows.cycles_of(name)):
            return []
        sizes = {k: self._words.effect(k)[0] for k in [*[name] * rows.is_read(name), *cycles]}
        notable = (k for k in cycles if sizes[k] >= _SLIGHT * max(sizes.values()))
        return [k for k in notable if rows.cycles[k].part != "season"]

    def _in_own_units(self, table: pd.DataFrame) -> pd.DataFrame:
        result = self._result
        logarithm = result.logarithm
        if logarithm is None:
            return table
        return table.assign(
            **{k: logarithm.undo(table[k].to_numpy(), result.smearing or 1.0) for k in _ENDS}
        )

    def _table(self, averages: list[Average]) -> pd.DataFrame:
        table = tabulate(self._rows.result, 0.95, averages).reindex(columns=_ENDS)
        return self._in_own_units(
            table.reset_index(drop=True).clip(*self._result.family.target_range)
        )

    def _curve(self, name: str) -> Curve | None:
        rows = self._rows
        grid = self._words.span(name)
        seasonal = any(rows.cycles[k].part == "season" for k in rows.cycles_of(name))
        if not (rows.is_read(name) or seasonal):
            return None
        is_number = rows.levels(name) is None
        if is_number and seasonal:
            grid = np.linspace(grid[0], grid[-1], 120).tolist()
        table = self._in_own_units(effect_curve(rows, 0.95, name, None, grid))
        marked = {}
        for each in self._words.marks(name) * is_number:
            label = "gap" if isinstance(each, GapIndicator) else each.name.rpartition("=")[2]
            cells = dict.fromkeys([name, *rows.cycles_of(name)], getattr(each, "code", np.nan))
            marked[label] = self._table([rows.average((cells, rows.share))])
        values = (
            None
            if name in rows.cycles
            else pd.Series(rows.numbers(name))
            if is_number
            else rows.labels(name)
        )
        return Curve(table, marked, values, rows.share, self._words.starts_at_reference(name))

    def _curves_of_pair(self, pair: Offsetting) -> list[Curve]:
        """Give the prediction as the two move in step, and as one strays from the other."""
        rows = self._rows
        first, second = shorten(pair.first, 20), shorten(pair.second, 20)
        curves = []
        for axis, values, cells in (
            (f"{second}, with {first} in step", rows.numbers(pair.second), pair.along),
            (f"{first}, over what is usual for its {second}", pair.excess, pair.apart),
        ):
            grid = np.linspace(np.nanquantile(values, 0.05), np.nanquantile(values, 0.95), 15)
            table = self._table([rows.average((cells(each), rows.share)) for each in grid])
            table.insert(0, axis, np.resize(grid, len(table)))
            if (outputs := self._result.outputs) is not None:
                table.insert(1, outputs.name, outputs.repeat(len(grid)))
            curves.append(Curve(table, {}, pd.Series(values), rows.share))
        return curves

    def sentence(self, name: str) -> str:
        """Say what a variable does, and name any other that it cannot be read without."""
        rows, words = self._rows, self._words
        try:
            if name in self._pairs:
                return words.offsetting(self._pairs[name])
            parts = [*[name] * rows.is_read(name), *rows.cycles_of(name)]
            found = [*map(words.effect, parts), *map(words.marked, words.marks(name))]
            found += [words.labelled(*each) for each in rows.label_effects(name).items()]
            found += [words.with_partner(name, max(size for size, _ in found))] * rows.is_read(name)
            # A gap may be the main finding, and a part that hardly moves is not worth a word.
            found.sort(key=lambda each: -each[0])
            effect = " ".join(
                text for size, text in found if text and size >= _SLIGHT * found[0][0]
            )
        except InputError:
            return "Its effect depends on other columns, and cannot be given alone."
        if twins := self.twins(name):
            unused = " The model does not use" * (not set(twins) & self._rows.used)
            unused += f" {'those' if twins[1:] else 'that'}." * bool(unused)
            return (
                f"{effect} It cannot be told apart from {in_words(list(map(shorten, twins)))}, so "
                f"the effect may belong to {'any of them' if twins[1:] else 'either'}.{unused}"
            )
        together = self._moves.drop(columns=name).corrwith(self._moves[name]).abs()
        if not together.max() > TOGETHER:
            return effect
        return (
            f"{effect} It moves closely with {shorten(together.idxmax())}, so read them together."
        )

    def twins(self, name: str) -> list[str]:
        """Name the columns that the data cannot tell from a variable, or it from them."""
        others = (other for other, twins in self._twins.items() if name in twins)
        return list(dict.fromkeys([*self._twins.get(name, []), *others]))

    @cached_property
    def _twins(self) -> dict[str, list[str]]:
        rows = self._rows
        information = information_of(self._as_fitted)
        moves = {
            k: self._moves[k].to_numpy().reshape(rows.scores.shape)
            for k in self.importance.index
            if k not in self._pairs
        }
        return {name: find_twins(rows, name, each, information) for name, each in moves.items()}


def _strongest(result: FitResult, sample: pd.DataFrame, most: int) -> list[str]:
    """Give the columns in use, or as many of them as have the terms that vary most."""
    needed = result.needed()
    names = needed.encoder.sources
    if len(names) <= most or result.predictor is not None:
        return names
    if needed.basis is None:
        design = needed.design(sample)
        squares = design.power(2) if sp.issparse(design) else np.square(design, dtype=np.float64)
        variances = squares.mean(axis=0) - design.mean(axis=0, dtype=np.float64) ** 2
        sizes: Array = np.bincount(
            needed.terms.owners, variances * np.sum(np.atleast_2d(needed.coef) ** 2, axis=0)
        )
    else:
        by_name = {shape.name: shape.variance for shape in result.shapes}
        sizes = np.array([by_name[name] for name in needed.terms.names])
    terms = needed.terms_reading()
    return sorted(names, key=lambda name: -sizes[terms[name]].sum())[:most]
