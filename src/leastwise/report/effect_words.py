"""What a variable does to the average prediction, in words."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from leastwise.core.types import Array, Vector
from leastwise.data.columns import dates
from leastwise.data.formulas.variables import GapIndicator, Indicator
from leastwise.effects.averaging import Averager, Change
from leastwise.effects.errors import tabulate
from leastwise.report import naming
from leastwise.report.document import percent, percents_told_apart, rounded, shorten, told_apart
from leastwise.report.offsetting import Offsetting
from leastwise.report.partners import strongest_pair

_MOST_LEVELS = 15
_MANY_LEVELS = 300  # of so many shrunken levels, the commonest few say little
_FEW_ROWS = 5  # a level or a gap with fewer is not worth a word
_TAIL = 0.01  # of the rows at each end, which neither a sentence nor a picture follows
_TURN = 0.15  # of a curve's range: a smaller turn is not worth a word
_MOST_TURNS = 2
_MOST, _NARROW = 0.6, 0.2  # a step is so much of a change, within so little of the way
_CROSSES, _MOST_CROSSED = 0.3, 5  # the least such share of a pair, and the levels that it tries
_CERTAIN = 0.03  # of the doubt about classes: with less left, no one variable moves a probability


class EffectWords:
    """A method that says something also gives its size, so that the largest can come first."""

    def __init__(self, rows: Averager, whole_sample: pd.DataFrame) -> None:
        self._rows = rows
        self._result = rows.result
        self._whole_sample = whole_sample
        self._is_weighted = bool(np.ptp(rows.share))
        probabilities = rows.predictions(rows.scores)
        has_odds = self._result.classes is not None and self._result.family.has_intercept
        self._in_odds = has_odds and bool(
            np.sum(rows.share @ (probabilities * (1 - probabilities)))
            < _CERTAIN * np.sum(rows.share @ probabilities * (1 - rows.share @ probabilities))
        )

    def span(self, name: str) -> list[Any]:
        """Give the values of a variable that its sentence and its picture both follow."""
        grid = self.grid(name, 25, _TAIL)
        if self._rows.levels(name) is not None:
            return grid
        if self._rows.is_date(name):
            return list(np.linspace(grid[0], grid[-1], 40).tolist())
        x = self._rows.numbers(name)
        x = np.unique(x[(x >= grid[0]) & (x <= grid[-1])])
        even = np.linspace(grid[0], grid[-1], 15)
        return list(np.union1d(grid, x.take(x.searchsorted(even), mode="clip")).tolist())

    def offsetting(self, pair: Offsetting) -> str:
        """Say what two numbers do when they move together, and when one strays from the other."""
        first, second = shorten(pair.first), shorten(pair.second)
        ends = self.grid(pair.second, 2, 0.05)
        excesses = np.nanquantile(pair.excess, [0.05, 0.95])
        changes = []
        for values in (map(pair.along, ends), map(pair.apart, excesses)):
            start, stop = ((each, self._rows.share) for each in values)
            y = np.array(
                [w @ self._outcome(self._rows.changed(cells)[0]) for cells, w in (start, stop)]
            )
            output = int(np.ptp(y, axis=0).argmax())
            changes.append(
                self._change(output, y[0, output], y[1, output], start, stop, self._what(output))
            )
        low, high = self._spelt(pair.second, ends)
        under, over = (rounded(abs(each), 2) for each in excesses)
        return (
            f"These {'move together' if pair.correlation > 0 else 'move in opposite ways'} "
            f"(correlation {pair.correlation:.2f}), and their effects partly cancel. {second} "
            f"going from {low} to {high}, with {first} in step, {changes[0]}. {first} going from "
            f"{under} under what is usual for its {second} to {over} over {changes[1]}."
        )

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

    def with_partner(self, name: str, alone: float) -> tuple[float, str]:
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
        sign = "%" * naming.is_percentage(self._result, name)
        values = [round(100 * each, 12) for each in values] if sign else values
        are_years = min(values) > 1500 and max(values) < 2200
        # Rounding may move a value by only a little of the way to the next.
        step = np.diff(np.unique(values)).min(initial=np.inf) / 25
        size = max(map(abs, values))
        digits = np.floor(np.log10(size)) - np.floor(np.log10(step)) if step < size else 0
        texts = told_apart(values, int(np.clip(digits, 4 if are_years else 3, 11)))
        return [text.replace(",", "") if are_years else text + sign for text in texts]

    def marks(self, name: str) -> list[Indicator]:
        """Give a variable's gap and codes, less any too rare to tell beside its values."""
        least = _FEW_ROWS / self._result.n_rows * self._rows.is_read(name)
        return [each for each in self._rows.indicators(name) if self._share_marked(each) >= least]

    def marked(self, indicator: Indicator) -> tuple[float, str]:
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

    def labelled(self, part: str, effects: Array) -> tuple[float, str]:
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
        logarithm = self._result.logarithm
        return percent(np.expm1(logarithm.log_base * size)) if logarithm else rounded(size, 2)

    def _share_marked(self, indicator: Indicator) -> float:
        """Give the share of the weight that an indicator marks, in all the rows at hand."""
        weights = self._result.roles.weights
        by_row = None if weights is None else self._whole_sample[weights]
        return float(np.average(indicator.evaluate(self._whole_sample), weights=by_row))

    def effect(self, name: str) -> tuple[float, str]:
        """Give the size of what a column's values do, and say it."""
        rows = self._rows
        levels = rows.levels(name) or []
        if len(levels) > _MANY_LEVELS and self._result.basis is not None:
            effects = rows.scores - rows.changed({name: levels[0]})[0]
            return self.labelled("level", effects - rows.share @ effects)
        grid = self.span(name)
        if rows.is_straight(name) and self._result.family.link == "identity":
            grid = [grid[0], grid[-1]]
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
            found = ", and ".join(parts) or "no common level differs"
            return size, f"Against the {base} {shorten(grid[0])!r}, {found}."
        turns = _turns(y)
        x = np.array(grid, np.float64)
        is_curved = not rows.is_straight(name)
        steps = [
            [a + k for k in found_step]
            if is_curved
            and abs(y[b] - y[a]) > np.ptp(y) / 2
            and (found_step := _step(x[a : b + 1], y[a : b + 1], np.ptp(x)))
            else []
            for a, b in pairwise(turns)
        ]
        named = sorted({*turns, *(k for step in steps for k in step)})
        spelt = dict(zip(named, self._spelt(name, x[named].tolist()), strict=True))
        clauses: list[str] = []
        for (a, b), step in zip(pairwise(turns), steps, strict=True):
            going = f"going on to {spelt[b]}" if clauses else f"going from {spelt[a]} to {spelt[b]}"
            where = f", mostly between {spelt[step[0]]} and {spelt[step[1]]}" if step else ""
            clauses.append(f"{going} {change(grid[a], grid[b], 'it' if clauses else what)}{where}")
        clauses[1:] = [*clauses[1:-1], *(f"and {each}" for each in clauses[1:][-1:])]
        text = "by trend, " * bool(rows.cycles_of(name)) + ", ".join(clauses)
        return size, f"{text[0].upper()}{text[1:]}."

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
        if classes is None:
            article = "the " * (self._result.family.name in ("cox", "quantile"))
            return article + naming.rate_name(self._result, output)
        name = naming.class_name(self._result, output + (len(classes) == 2))
        return f"the {'odds' if self._in_odds else 'chance'} of {name}"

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
        if self._result.survival is not None:
            low, ratio, high = np.exp(np.clip([ends[0], difference, ends[1]], -500, 500))
            if np.isnan(low):
                return f"multiplies {what} by {told_apart([ratio, 1.0], 2)[0]}"
            first, amount, last, _ = told_apart([low, ratio, high, 1.0], 2)
            return f"multiplies {what} by {amount} (95% interval: {first} to {last})"
        verb = "raises" if difference >= 0 else "lowers"
        logarithm = self._result.logarithm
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
            first, amount, last = told_apart([low, size, high], 2)
            has_ends = self._result.classes is not None or naming.exposure_name(self._result)
            if has_ends:  # the sentence gives no size for it to be about
                first, last = ("+" * bool(each > 0) + rounded(each, 2) for each in sizes[1:])
            about = " of the change" * bool(has_ends)
            interval = f" (95% interval{about}: {first} to {last}{unit})"
        amount = f"by {amount}{unit}"
        if self._result.classes is not None:
            amount = "from {} to {}".format(*percents_told_apart([before, after]))
        elif naming.exposure_name(self._result) and before > 0:
            amount = "from {} to {}".format(*told_apart([before, after]))
            interval = f", a relativity of {told_apart([after / before, 1.0])[0]}{interval}"
        elif self._result.family.link == "log" and before > 0 and after < 100 * before:
            share = percent(abs(difference) / before)
            interval = f" ({share}; {interval[2:]}" if interval else f" ({share})"
        return f"{verb} {what} {amount}{interval}"


def _turns(y: Vector) -> list[int]:
    """Give the ends of a curve, and between them its largest turns."""
    places = [0, len(y) - 1]
    for _ in range(_MOST_TURNS):
        # A run may go past one of its ends, or turn back on the way.
        found = []
        for a, b in pairwise(places):
            run = y[a : b + 1] * (1 if y[b] >= y[a] else -1)
            falls = np.maximum.accumulate(run) - run
            low = int(falls.argmax())
            found.append((falls[low], {a + int(run[: low + 1].argmax()), a + low}))
        size, new = max(found, key=lambda each: each[0])
        if size > _TURN * np.ptp(y) and len({*places, *new}) <= 2 + _MOST_TURNS:
            places = sorted({*places, *new})
    return places


def _step(x: Vector, y: Vector, width: float) -> tuple[int, int] | None:
    """Give the ends of the shortest stretch that has most of a change, if it is narrow."""
    is_enough = (y - y[:, None]) / ((y[-1] - y[0]) or np.inf) >= _MOST
    lengths = np.where(np.triu(is_enough), x - x[:, None], np.inf)
    start, stop = np.unravel_index(lengths.argmin(), lengths.shape)
    is_step = lengths[start, stop] <= _NARROW * min(width, 2 * np.ptp(x))
    return (int(start), int(stop)) if is_step else None


def _dates_told_apart(days: list[float]) -> list[str]:
    unit = "D" if np.ptp(days) > 4 else "m"
    return [str(each).replace("T", " ") for each in dates.from_days(days).astype(f"M8[{unit}]")]
