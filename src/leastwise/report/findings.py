"""What matters to a model: its variables in order of importance, each with its effect in words."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import logsumexp

from leastwise.core.errors import InputError, in_words
from leastwise.core.types import Array
from leastwise.data.columns import dates, frames
from leastwise.data.formulas.logarithm import logarithm_of
from leastwise.data.formulas.variables import GapIndicator, Indicator
from leastwise.effects.averaging import Averager, Change
from leastwise.effects.errors import tabulate
from leastwise.effects.tables import effect_curve
from leastwise.report.document import percent, rounded, shorten
from leastwise.report.partners import find_twins, information_of, strongest_pair
from leastwise.results.result import FitResult

_MOST_ROWS, _MOST_LEVELS = 1000, 15
_MANY_LEVELS = 300  # of so many shrunken levels, the commonest few say little
_FEW_ROWS = 5  # a level with fewer is not worth a word
_TURN = 0.15  # of a curve's range: a smaller turn is not worth a word
_SLIGHT = 0.05  # of a variable's largest part
_CROSSES, _MOST_CROSSED = 0.3, 5  # the least such share of a pair, and the levels that it tries
_CERTAIN = 0.03  # of the doubt about classes: with less left, no one variable moves a probability
_TOGETHER = 0.8  # the correlation of two variables' parts in the scores
_ENTANGLED = 4.0  # the summed importances, over the variance of the predictions


def _centred(scores: Array) -> Array:
    return np.asarray(scores - scores.mean(axis=1, keepdims=True) * (scores.shape[1] > 1))


class Findings:
    """The importance of a variable is how far the scores move when its values are shuffled."""

    def __init__(self, result: FitResult, sample: pd.DataFrame, most: int) -> None:
        if result.absorption and result.absorption.n_eventless:  # their scores are minus infinity
            sample = sample[np.isfinite(result.with_groups(np.zeros(len(sample)), sample, None))]
        self._whole_sample = sample
        sample = sample if len(sample) <= _MOST_ROWS else sample.sample(_MOST_ROWS, random_state=0)
        self._result = result
        self._is_weighted = self._result.roles.weights is not None
        if self._is_weighted:  # each row of a small table must meet many others in the shuffle
            sample = pd.concat([sample] * (_MOST_ROWS // len(sample)))
        self._rows = rows = Averager(result, sample)
        now = _centred(rows.scores)
        order = np.random.default_rng(0).permutation(len(sample))
        if self._is_weighted:
            order = rows.share.cumsum().searchsorted((order + 0.5) / len(order))
        moves = {}
        self.n_used = len(rows.used & set(rows.names))
        self.tied: list[str] = []
        """Variables that cannot change alone, such as those of log(a - b)."""
        for name in _strongest(self._result, sample, 2 * most):
            shuffled = rows.column(name).iloc[order].reset_index(drop=True)
            try:
                changes = dict.fromkeys([name, *rows.cycles_of(name)], shuffled)
                moves[name] = _centred(rows.changed(changes, moves_labels=True)[0]) - now
            except InputError:
                self.tied.append(name)
        sizes = pd.Series(
            {k: rows.share @ np.linalg.norm(m, axis=1) for k, m in moves.items()}, dtype=float
        )
        self.importance = sizes[sizes > 0].sort_values(ascending=False, kind="stable")[:most]
        self._moves = pd.DataFrame({k: moves[k].ravel() for k in sizes.index[sizes > 0]})
        squares = sum(float(np.sum(rows.share @ each**2)) / 2 for each in moves.values())
        probabilities = rows.predictions(rows.scores)
        self._in_odds = self._result.classes is not None and bool(
            np.sum(rows.share @ (probabilities * (1 - probabilities)))
            < _CERTAIN * np.sum(rows.share @ probabilities * (1 - rows.share @ probabilities))
        )
        variance = np.sum(rows.share @ (now - rows.share @ now) ** 2)
        self.entangled = bool(squares > _ENTANGLED * variance)
        """Whether the variables largely offset one another."""

    def grid(self, name: str, count: int, tail: float) -> list[Any]:
        """Give a factor's commonest levels, with its base first, or values that span a number."""
        levels = self._rows.levels(name)
        if name in self._rows.cycles:
            return list(levels or [])
        if levels is not None:
            counts = self._rows.labels(name).value_counts()[:_MOST_LEVELS]
            common = counts.index[counts >= min(_FEW_ROWS, counts.iloc[:2].min())]
            first = levels[0] if levels[0] in common else common[0]
            return [first, *(level for level in levels if level in common and level != first)]
        x = self._rows.numbers(name)
        how: dict[str, Any] = {"method": "nearest"}
        if self._is_weighted:
            how = {"method": "inverted_cdf", "weights": self._rows.share}
        values = np.unique(np.nanquantile(x, np.linspace(tail, 1 - tail, count), **how))
        if len(values) == 1 and (others := x[np.abs(x - values[0]) > 0]).size:
            values = np.union1d(values, np.quantile(others, 0.5, method="lower"))
        return list(values.tolist())

    def starts_at_reference(self, name: str) -> bool:
        levels = None if name in self._rows.cycles else self._rows.levels(name)
        return levels is not None and self.grid(name, 0, 0.0)[0] == levels[0]

    def short_cycles(self, name: str) -> list[str]:
        """Name the cycles of a date that matter, and that its own curve does not show."""
        rows = self._rows
        sizes = (
            {k: self._effect(k)[0] for k in [*[name] * rows.is_read(name), *rows.cycles_of(name)]}
            if rows.cycles_of(name)
            else {}
        )
        notable = (k for k in rows.cycles_of(name) if sizes[k] >= _SLIGHT * max(sizes.values()))
        return [k for k in notable if rows.cycles[k].part != "season"]

    def curve(self, name: str) -> pd.DataFrame | None:
        """Give the average prediction along a variable, unless some rows cannot take its values."""
        grid = self.grid(name, 25, 0.01)
        seasonal = any(self._rows.cycles[k].part == "season" for k in self._rows.cycles_of(name))
        if not (self._rows.is_read(name) or seasonal):
            return None
        if self._rows.is_date(name) and self._rows.levels(name) is None:
            grid = np.linspace(grid[0], grid[-1], 120).tolist()
        if self._rows.levels(name) is None and len(grid) > 12:
            grid = np.union1d(grid, np.linspace(grid[0], grid[-1], 15)).tolist()
        try:
            return effect_curve(self._rows, 0.95, name, None, grid)
        except InputError:
            return None

    def sentence(self, name: str) -> str:
        """Say what a variable does, and name any other that it cannot be read without."""
        try:
            parts = [*[name] * self._rows.is_read(name), *self._rows.cycles_of(name)]
            found = [*map(self._effect, parts), *map(self._marked, self._rows.indicators(name))]
            found += [self._labelled(*each) for each in self._rows.label_effects(name).items()]
            found += [
                self._with_partner(name, max(size for size, _ in found))
            ] * self._rows.is_read(name)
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
        if not together.max() > _TOGETHER:
            return effect
        return (
            f"{effect} It moves closely with {shorten(together.idxmax())}, so read them together."
        )

    def twins(self, name: str) -> list[str]:
        """Name the columns that the data cannot tell from a variable, or it from them."""
        others = (other for other, twins in self._twins.items() if name in twins)
        return list(dict.fromkeys([*self._twins[name], *others]))

    @cached_property
    def _twins(self) -> dict[str, list[str]]:
        rows = self._rows
        information = information_of(self._rows)
        moves = {
            k: self._moves[k].to_numpy().reshape(rows.scores.shape) for k in self.importance.index
        }
        return {name: find_twins(rows, name, each, information) for name, each in moves.items()}

    def _with_partner(self, name: str, alone: float) -> tuple[float, str]:
        """Say how a variable's effect depends on another, if that is large beside it `alone`."""
        rows = self._rows
        pair = strongest_pair(
            rows, name, lambda each: self.grid(each, 3, 0.1)[:_MOST_CROSSED], self._outcome
        )
        if pair is None or pair.size <= _CROSSES * alone:
            return 0.0, ""
        if not pair.occurs:
            return pair.size / 2, f"Its effect depends on {shorten(pair.partner)}."
        (start, stop) = self._spelt(name, pair.values)
        places = self._spelt(pair.partner, pair.held_at)
        parts = list[str]()
        what = self._what(pair.output)
        for held, place, (before, after) in zip(pair.held_at, places, pair.outcomes, strict=True):
            first, second = (({name: each, pair.partner: held}, rows.share) for each in pair.values)
            change = self._change(
                pair.output, before, after, first, second, "it" if parts else what
            )
            parts.append(f"{change} where {shorten(pair.partner)} is {place}")
        lead = f"Its effect depends on {shorten(pair.partner)}: going from {start} to {stop}"
        return pair.size / 2, f"{lead} {', and '.join(parts)}."

    def _spelt(self, name: str, values: Sequence[Any]) -> list[str]:
        """Write some values of a column, so that they can be told apart."""
        if self._rows.levels(name) is not None:
            return [repr(shorten(value)) for value in values]
        if self._rows.is_date(name):
            return _dates_told_apart(list(values))
        are_years = min(values) > 1500 and max(values) < 2200
        # Rounding may move a value by only a little of the way to the next.
        step = np.diff(np.unique(values)).min(initial=np.inf) / 25
        size = max(map(abs, values))
        digits = 1 + np.floor(np.log10(size)) - np.floor(np.log10(step)) if step < size else 0
        texts = _told_apart(list(values), int(np.clip(digits, 4 if are_years else 3, 11)))
        return [text.replace(",", "") if are_years else text for text in texts]

    def _marked(self, indicator: Indicator) -> tuple[float, str]:
        """Give the size of what a gap or a code for missing does, and say it."""
        rows = self._rows
        if rows.has_dropped(indicator) or (pair := rows.marking(indicator)) is None:
            return 0.0, ""
        values = np.array([w @ self._outcome(rows.changed(cells)[0]) for cells, w in pair])
        output = int(np.ptp(values, axis=0).argmax())
        share = self._share_marked(indicator)
        what = (
            "A gap"
            if isinstance(indicator, GapIndicator)
            else f"The code {indicator.name.rpartition('=')[2]}"
        )
        change = self._change(
            output, values[0, output], values[1, output], *pair, self._what(output)
        )
        about = "about " * (len(self._whole_sample) < self._result.n_rows)
        often = f", as in {about}{percent(share)} of rows," * bool(share)
        return float(np.ptp(values[:, output])), f"{what} in place of a value{often} {change}."

    def _labelled(self, part: str, effects: Array) -> tuple[float, str]:
        """Give the size of what single values, days or levels do, and say it."""
        rows = self._rows
        shifts = self._outcome(rows.scores) - self._outcome(rows.scores - effects)
        output = int((rows.share @ shifts**2).argmax())
        sizes = np.abs(shifts[:, output])
        typical = np.quantile(sizes, 0.5, weights=rows.share, method="inverted_cdf")
        what = (part or "value").replace("_of_", " of the ")
        return float(sizes.max()), (
            f"Each {what} has an effect of its own, which moves {self._what(output)} by "
            f"{self._amount(typical)} in a typical row, and by {self._amount(sizes.max())} in some."
        )

    def _amount(self, size: float) -> str:
        """Write the size of a change in what `_outcome` gives."""
        if self._in_odds:
            return f"a factor of {rounded(np.exp(min(size, 500)), 2)}"
        if self._result.classes is not None:
            return f"{rounded(100 * size, 2)} points"
        logarithm = logarithm_of(self._result.roles.response)
        return percent(np.expm1(logarithm.log_base * size)) if logarithm else rounded(size, 2)

    def _share_marked(self, indicator: Indicator) -> float:
        """Give the share of the weight that an indicator marks, in all the rows at hand."""
        weights = self._result.roles.weights
        by_row = None if weights is None else self._whole_sample[weights]
        return float(np.average(indicator.evaluate(self._whole_sample), weights=by_row))

    def _effect(self, name: str) -> tuple[float, str]:
        """Give the size of what a column's values do, and say it."""
        rows = self._rows
        levels = rows.levels(name) or []
        if len(levels) > _MANY_LEVELS and self._result.basis is not None:
            effects = rows.scores - rows.changed({name: levels[0]})[0]
            return self._labelled("level", effects - rows.share @ effects)
        grid = self.grid(name, 2 if rows.is_straight(name) else 11, 0.05)
        values = np.array([rows.share @ self._outcome(rows.changed({name: v})[0]) for v in grid])
        output = int(np.ptp(values, axis=0).argmax())
        y, what = values[:, output], self._what(output)

        def change(start: Any, stop: Any, what: str) -> str:
            before = y[grid.index(start)]
            after = y[grid.index(stop)]
            return self._change(
                output, before, after, ({name: start}, rows.share), ({name: stop}, rows.share), what
            )

        size = float(np.ptp(y))
        if name in rows.cycles:
            low = grid[int(y.argmin())]
            high = grid[int(y.argmax())]
            part = rows.cycles[name].part
            return size, f"By {part}, going from {low} to {high} {change(low, high, what)}."
        if rows.levels(name) is not None:
            ends = sorted({int(y.argmax()), int(y.argmin())} - {0}, key=lambda k: -abs(y[k] - y[0]))
            parts = [
                f"{shorten(grid[k])!r} {change(grid[0], grid[k], 'it' if i else what)}"
                for i, k in enumerate(ends)
            ]
            base = "reference" if self.starts_at_reference(name) else "commonest level"
            found = " and ".join(parts) or "no common level differs"
            return size, f"Against the {base} {shorten(grid[0])!r}, {found}."
        turns = {
            int(y.argmax()): y.max() - max(y[0], y[-1]),
            int(y.argmin()): min(y[0], y[-1]) - y.min(),
        }
        turn = max(turns, key=turns.__getitem__)
        stop = grid[turn if turns[turn] > _TURN * np.ptp(y) else -1]
        low, middle, high = self._spelt(name, [grid[0], stop, grid[-1]])
        going = "By trend, going" if rows.cycles_of(name) else "Going"
        first = f"{going} from {low} to {middle} {change(grid[0], stop, what)}"
        then = (
            f", and going on to {high} {change(stop, grid[-1], 'it')}" if stop != grid[-1] else ""
        )
        return size, f"{first}{then}."

    def _outcome(self, scores: Array) -> Array:
        """Give the predictions or, where they are nearly all certain, their log-odds."""
        if not self._in_odds:
            return self._rows.predictions(scores)
        others = (np.delete(scores, k, axis=1) for k in range(scores.shape[1]))
        return (
            scores
            if scores.shape[1] == 1
            else scores - np.column_stack([logsumexp(each, axis=1) for each in others])
        )

    def _what(self, output: int) -> str:
        classes = self._result.classes
        response = self._result.roles.response
        if classes is not None:
            name = shorten(frames.label(classes[output + (len(classes) == 2)]))
            return f"the {'odds' if self._in_odds else 'chance'} of {name!r}"
        logarithm = logarithm_of(response)
        if logarithm is None:
            return shorten(self._result.roles.response_name)
        return shorten(logarithm.column) + f" + {logarithm.shift:g}" * bool(logarithm.shift)

    def _change(
        self, output: int, before: float, after: float, start: Change, stop: Change, what: str
    ) -> str:
        """Say what moving a variable does, with an interval where the model has errors."""
        rows = self._rows
        difference = after - before
        ends = np.full(2, np.nan)
        if self._in_odds:
            factor = rounded(np.exp(min(abs(difference), 500)), 2)
            verb = "multiplies" if difference > 0 else "divides"
            return f"{verb} {'them' if what == 'it' else what} by {factor}"
        if rows.with_errors:
            average = rows.average(stop, (start[0], -start[1]))
            ends = tabulate(rows.result, 0.95, [average])[["lower", "upper"]].to_numpy()[output]
        if abs(difference) <= 1e-12 * abs(before):
            return f"leaves {what} unchanged"
        verb = "raises" if difference >= 0 else "lowers"
        logarithm = logarithm_of(self._result.roles.response)
        sizes, unit = np.array([difference, *ends]), ""
        if self._result.classes is not None:
            sizes, unit = 100 * sizes, " points"
        elif logarithm is not None:
            sizes = 100 * np.expm1(np.minimum(logarithm.log_base * sizes, 500))
            unit = "%"
        size, low, high = sizes[0] * np.sign(difference), *np.sort(sizes[1:] * np.sign(difference))
        amount = rounded(size, 2 if unit else 3)
        interval = ""
        if not np.isnan(low):
            first, amount, last = _told_apart([low, size, high], 2)
            if self._result.classes is not None:  # the sentence gives no size for it to be about
                first, last = (f"{each:+.2g}" for each in sizes[1:])
            about = " of the change" * (self._result.classes is not None)
            interval = f" (95% interval{about}: {first} to {last}{unit})"
        amount = f"by {amount}{unit}"
        if self._result.classes is not None:
            amount = f"from {percent(before)} to {percent(after)}"
        elif self._result.family.link == "log" and before > 0 and after < 100 * before:
            share = percent(abs(difference) / before)
            interval += f", which is {share}" if interval else f" ({share})"
        return f"{verb} {what} {amount}{interval}"


def _told_apart(values: list[float], least: int = 3) -> list[str]:
    """Round values no further than keeps different ones apart."""
    for digits in range(least, 12):
        texts = [
            rounded(value, digits) if value % 1 or abs(value) >= 1000 else f"{value:.0f}"
            for value in values
        ]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def _dates_told_apart(days: list[float]) -> list[str]:
    unit = "D" if np.ptp(days) > 4 else "m"
    return [str(each).replace("T", " ") for each in dates.from_days(days).astype(f"M8[{unit}]")]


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
