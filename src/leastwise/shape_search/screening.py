"""Score tests on held-out residuals, which say where a curve or a pair is worth a trial."""

from collections.abc import Collection
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtrc

from leastwise.core.types import Array, Matrix, Vector
from leastwise.shape_search.candidates import Candidates, Side, products

_STRONGEST, _MOST_BENT = 50, 20  # of very many terms, those that are looked at
_MOST_CURVES, _MOST_PAIRS, _SHORTLIST = 15, 10, 30  # in one round
_FALSE = 0.3  # the share of nominated curves that may be false, by the Benjamini-Hochberg rule
_ANY, _EACH = 0.03, 0.05
"""The level of the test that something is missing, and then of each thing that may be."""


class Screen:
    """A residual has a column for each score, and comes with an estimate of its variance."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        self._n_terms = max(int(candidates.is_number.sum()), 1)
        self._features: dict[tuple[int, bool], Matrix] = {}

    def look_at(self, residuals: Matrix, variances: Matrix, strengths: Vector) -> None:
        """Take the residuals of a new fit, and the size of each term's coefficients in it."""
        candidates = self._candidates
        self._residuals = candidates.counts[:, None] * residuals
        self._variances = candidates.variances[:, None] * variances
        self._terms = np.arange(len(strengths))
        if len(strengths) > _STRONGEST + _MOST_BENT:
            strongest = np.argsort(-strengths, kind="stable")[:_STRONGEST]
            self._terms = np.union1d(strongest[strengths[strongest] > 0], self._most_bent())

    def _most_bent(self) -> Array:
        """Give the numbers whose distance from their mean goes most with the residuals."""
        candidates = self._candidates
        numbers = np.flatnonzero(candidates.is_number & (not sp.issparse(candidates.X)))
        if not len(numbers):
            return numbers
        distances = np.abs(
            candidates.X[:, candidates.starts[numbers]]
            - candidates.stats.mean[candidates.starts[numbers]]
        )
        distances -= candidates.share @ distances
        return numbers[np.argsort(-self._squares(distances), kind="stable")[:_MOST_BENT]]

    def _squares(self, features: Matrix) -> Vector:
        """Give each feature's squared z statistic, summed over the scores."""
        sums = features.T @ self._residuals
        spreads = (features * features).T @ self._variances
        return np.asarray(np.sum(sums**2 / (spreads + 1e-300), axis=1))

    def _orthonormal(self, t: int, side: Side, bends: bool) -> Matrix:
        """Give a term's uncorrelated features, the smoothest first. `bends` omits its line."""
        if (t, bends) not in self._features:
            gram = side.values.T * self._candidates.share @ side.values
            mix = side.dictionary
            if bends:
                mix = mix[:, : len(gram) - 1]
                sums = gram.sum(axis=0)
                mix = mix - sums @ mix / sums.sum()
            mix = mix / np.sqrt(np.maximum(np.sum(mix * (gram @ mix), axis=0), 1e-300))
            values, vectors = np.linalg.eigh(mix.T @ gram @ mix)
            kept = np.flatnonzero(values > 1e-8)[::-1]
            mix = mix @ vectors[:, kept] / np.sqrt(values[kept])
            self._features[t, bends] = (mix.T @ side.values.T).T
        return self._features[t, bends]

    def curves(self, tried: Collection[tuple[int, ...]], sure: bool) -> list[tuple[int, ...]]:
        """Give the terms that seem to bend. Unless `sure` that some do, allow for their number."""
        p_values = {}
        n_scores = self._residuals.shape[1]
        for t in self._terms.tolist():
            side = None if (t,) in tried else self._candidates.curve_side(t)
            if side is not None and (features := self._orthonormal(t, side, True)).size:
                totals = self._squares(features).cumsum()
                counts = np.unique(np.minimum([1, 3, len(totals)], len(totals)))
                p_values[t] = (
                    chdtrc(counts * n_scores, totals[counts - 1]).min() * len(counts) ** 0.7
                )
        if not sure and min(p_values.values(), default=1.0) * len(p_values) > _ANY:
            return []
        ranked = sorted(p_values, key=p_values.__getitem__)[:_MOST_CURVES]
        limits = np.minimum(_FALSE * np.arange(1, 1 + len(ranked)) / self._n_terms, _EACH)
        passed = np.flatnonzero([p_values[t] for t in ranked] < limits)
        return [(t,) for t in ranked[: 1 + passed.max(initial=-1)]]

    def pairs(self, tried: Collection[tuple[int, ...]], most: int) -> list[tuple[int, ...]]:
        """Give pairs that seem to interact. Each must explain what those before it do not."""
        sides = {t: self._candidates.pair_side(t) for t in self._terms.tolist() if most}
        features = {t: self._orthonormal(t, side, False) for t, side in sides.items() if side}
        features = {t: each for t, each in features.items() if each.size}
        if len(features) < 2:
            return []
        shortlist = [pair for pair in self._ranked_pairs(features) if pair not in tried][
            :_SHORTLIST
        ]
        joint = {pair: products(*(features[t] for t in pair)) for pair in shortlist}
        spreads = {pair: (each * each).T @ self._variances + 1e-300 for pair, each in joint.items()}
        left = self._residuals
        counts = self._candidates.counts[:, None]
        found = list[tuple[int, ...]]()
        while joint and len(found) < min(most, _MOST_PAIRS):
            squares = {
                p: np.sum((each.T @ left) ** 2 / spreads[p], axis=1) for p, each in joint.items()
            }
            p_values = {
                p: self._p_value(each[0], each.sum(), len(each)) for p, each in squares.items()
            }
            best = min(joint, key=lambda pair: (p_values[pair], -squares[pair].sum()))
            if found and p_values[best] > _EACH / 2:
                break
            found.append(best)
            strongest = joint.pop(best)
            strongest = strongest - self._candidates.share @ strongest
            gram = strongest.T @ (counts * strongest) + 0.05 * self._candidates.n * np.eye(
                strongest.shape[1]
            )
            left = left - counts * (strongest @ np.linalg.solve(gram, strongest.T @ left))
        return found

    def _p_value(self, smoothest: Array, total: Array, count: Array | int) -> Array:
        n_scores = self._residuals.shape[1]
        return np.asarray(
            2 * np.minimum(chdtrc(n_scores, smoothest), chdtrc(count * n_scores, total))
        )

    def _ranked_pairs(self, features: dict[int, Matrix]) -> list[tuple[int, ...]]:
        """Test every pair at once, and give those that pass, allowing for their number."""
        terms = list(features)
        every = np.vstack([each.T for each in features.values()])
        sizes = np.array([each.shape[1] for each in features.values()])
        squared = every * every
        squares: Any = sum(
            (every * residual @ every.T) ** 2 / (squared * variance @ squared.T + 1e-300)
            for residual, variance in zip(self._residuals.T, self._variances.T, strict=True)
        )
        starts = sizes.cumsum() - sizes
        (a, b) = np.triu_indices(len(terms), 1)
        totals = np.add.reduceat(np.add.reduceat(squares, starts, 0), starts, 1)[a, b]
        p_values = self._p_value(squares[starts[a], starts[b]], totals, sizes[a] * sizes[b]) * len(
            a
        )
        order = np.lexsort([-totals, p_values])
        return [(terms[a[i]], terms[b[i]]) for i in order[p_values[order] < _ANY]]
