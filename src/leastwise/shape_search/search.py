"""Grow an additive model in rounds: lines, then curves, then pairs.

Each round is a lasso tuned by cross-validation. It is kept only if it clearly lowers the held-out
loss, and its held-out residuals nominate the blocks of the next.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from leastwise.core.families import Family
from leastwise.core.limits import check_memory
from leastwise.core.path import CoefPath, models_at
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource, MemorySource
from leastwise.core.threads import parallel_map
from leastwise.core.types import AnyMatrix, Array, Indices, Matrix, Vector
from leastwise.shape_search.candidates import Block, Candidates, products
from leastwise.shape_search.screening import Screen
from leastwise.solvers.path_driver import PathSolver
from leastwise.solvers.penalized import make_solver
from leastwise.solvers.penalties.elastic_net import NetSettings
from leastwise.tuning.curve import Curve, curve_of
from leastwise.tuning.folds import make_folds
from leastwise.tuning.scoring import mean_deviance

_DECADES = 6  # of alphas
_TUNING_TOL = 1e-3
_CERTAIN = 0.03  # a mean deviance
_ROUNDS = 3
_SURE = {1: 0.75, 2: 1.25}  # the standard errors by which curves, and pairs, must lower the loss
_WORTH_ANOTHER = 0.05  # the share of the loss that a round of pairs must remove, for one more
_MOST_ENTRIES = 100_000_000  # of the blocks in one round


@dataclass(frozen=True)
class Trial:
    """The lasso on the lines and some blocks, at the alpha of least held-out loss."""

    blocks: list[Block]
    solver: Callable[[float], PathSolver]
    """Gives the solver on all rows, for a tolerance."""
    alphas: Vector
    curve: Curve
    scores: Array
    """Of each row, from a fit that held it out. They are NaN if none did."""
    sizes: Vector
    """Of each coefficient, summed over the folds."""
    alpha: float


class Search:
    def __init__(
        self, candidates: Candidates, family: Family, splits: Sequence[tuple[Indices, Indices]],
        max_iter: int,
    ) -> None:  # fmt: skip
        self._candidates = candidates
        self._family = family
        self._splits = splits
        self._max_iter, X = max_iter, candidates.X
        self.origin = np.zeros(X.shape[1]) if sp.issparse(X) else candidates.stats.mean
        """What is taken off each column of the design before the lines are made."""
        self._lines = (X if sp.issparse(X) else X - self.origin) @ candidates.lines
        self._tested = np.unique(np.concatenate([test for _, test in splits]))

    def run(self, most_pairs: int, barred: Collection[tuple[int, ...]]) -> Trial:
        """Give the last round that was kept. No pair that is `barred` enters."""
        candidates = self._candidates
        screen = Screen(self._candidates)
        tried = set(barred)
        best, bends = self._tune([], None), True
        for turn in range(_ROUNDS):
            if self._is_settled(best.curve):
                break
            screen.look_at(*self._residuals(best), self._strengths(best))
            curves = screen.curves(tried, bool(best.blocks)) if bends else []
            kept = self._blocks_in_use(best)
            room = most_pairs - sum(len(block.terms) == 2 for block in kept)
            pairs = screen.pairs(tried, room) if turn or not curves else []
            margins = [(t,) for pair in pairs for t in pair if candidates.curve_side(t)]
            new = [each for each in dict.fromkeys([*curves, *pairs, *margins]) if each not in tried]
            if not (blocks := self._affordable(kept, new)):
                break
            trial = self._tune([*kept, *blocks], best.alpha)
            gain, error = self._gain(best, trial)
            if gain > _SURE[1 + bool(pairs)] * error:
                best = trial
                tried.update(new)
                if turn and gain < _WORTH_ANOTHER:
                    break
            elif turn or pairs:
                break
            else:
                bends = False
        return best

    def on_more_rows(self, trial: Trial, rows: Rows) -> Trial:
        """Give a trial's blocks in use on all the rows, of which it saw a sample.

        The best alpha falls as the noise does, with the root of the rows.
        """
        blocks = self._blocks_in_use(trial)
        lines = self._candidates.lines
        widths = np.cumsum([0, lines.shape[1], *(block.dictionary.shape[1] for block in blocks)])
        check_memory(len(rows) * widths[-1], "The curves and pairs", "Fit fewer rows.")
        design = np.empty((len(rows), widths[-1]), order="F")
        design[:, : widths[1]] = (rows.matrix() - self.origin) @ lines
        for block, start, stop in zip(blocks, widths[1:], widths[2:], strict=False):
            values = products(*(side.pieces.values(rows.matrix()) for side in block.sides))
            design[:, start:stop] = values @ block.dictionary
        whole = MemorySource(rows.with_design(design))
        alpha = trial.alpha * np.sqrt(len(self._candidates.share) / len(rows))
        return replace(trial, blocks=blocks, solver=partial(self._solver, whole), alpha=alpha)

    def _is_settled(self, curve: Curve) -> bool:
        """Say whether held-out classes are as good as certain. Their loss then falls for ever."""
        return self._family.classes is not None and bool(curve.mean.min() < _CERTAIN)

    def _affordable(self, kept: list[Block], new: list[tuple[int, ...]]) -> list[Block]:
        """Build the first of some blocks, as many as a round has room for."""
        room = max(_MOST_ENTRIES // len(self._candidates.share), 200)
        room -= sum(block.dictionary.shape[1] for block in kept) // 2
        blocks = []
        for terms in new:
            if room > 0:
                blocks.append(self._candidates.block(terms))
                room -= blocks[-1].dictionary.shape[1]
        return blocks

    def _design(self, blocks: list[Block]) -> AnyMatrix:
        n, first = self._lines.shape
        if not blocks:
            return self._lines
        first *= not sp.issparse(self._lines)
        stops = first + np.cumsum([block.dictionary.shape[1] for block in blocks])
        check_memory(n * stops[-1], "The curves and pairs", "Fit fewer rows, or set pairs=0.")
        design = np.empty((n, stops[-1]), order="F")
        for block, stop in zip(blocks, stops, strict=True):
            out = design[:, stop - block.dictionary.shape[1] : stop]
            np.matmul(block.dictionary.T, block.values.T, out=out.T)
        if sp.issparse(self._lines):
            return sp.hstack([self._lines, sp.csc_array(design)], format="csc")
        design[:, :first] = self._lines
        return design

    def _solver(self, rows: DataSource, tol: float) -> PathSolver:
        ones = np.ones(rows.n_columns)
        settings = NetSettings(1.0, False, ones, -np.inf * ones, np.inf * ones, tol, self._max_iter)
        return make_solver(rows, self._family, True, settings)

    def _tune(self, blocks: list[Block], near: float | None) -> Trial:
        """Let alpha fall, from the top or from just above `near`, until the loss has turned."""
        given, family = self._candidates.rows, self._family
        rows = MemorySource(given.with_design(self._design(blocks)))
        folds = make_folds(rows, self._splits)
        if family.is_quadratic:
            folds.prepare()
        solvers = parallel_map(lambda fold: self._solver(fold.train, _TUNING_TOL), folds.folds)
        top = max(solver.alpha_max for solver in solvers) or 1.0
        # A path of squared error is cheapest in long runs. Any other costs as much for each alpha.
        density, stride = (6, 4) if family.is_quadratic else (4, 1)
        first = 0 if near is None else max(int(density * np.log10(top / near)) - density // 3, 0)
        grid = top * 10 ** (-np.arange(first, density * _DECADES + 1) / density)
        models: list[list[tuple[CoefPath, int]]] = [[] for _ in solvers]
        losses: list[list[float]] = [[] for _ in solvers]

        def go_on(alphas: Vector, k: int) -> None:
            path = solvers[k].solve(alphas)
            models[k] += [(path, i) for i in range(len(path))]
            losses[k] += mean_deviance(family, folds.folds[k].test, path).tolist()

        done = 0
        while done < len(grid):
            stop = done + (stride if done else 2 + stride + density * (near is None))
            parallel_map(partial(go_on, grid[done:stop]), range(len(solvers)))
            curve = curve_of(list(map(np.array, losses)), folds.folds)
            done = stop
            if _has_turned(curve) or self._is_settled(curve):
                break
        scores = np.full((len(rows), family.n_scores), np.nan)
        sizes = np.zeros(rows.n_columns)
        for fold, own in zip(folds.folds, models, strict=True):
            path, at = own[curve.choose()]
            model = models_at(path, np.array([at]))
            test = fold.test.batch
            scores[test.index] = test.predictions(model).reshape(len(test), -1)
            sizes[model.support] += np.abs(np.atleast_2d(model.values[0])).sum(axis=0)
        scores = scores[:, 0] if family.n_scores == 1 else scores
        solver = partial(self._solver, folds.whole)
        return Trial(
            blocks, solver, grid[: len(curve.losses)], curve, scores, sizes, grid[curve.choose()]
        )

    def by_block(self, blocks: list[Block], values: Array) -> list[Array]:
        """Cut values for each column of a trial into those of the lines, and of each block."""
        widths = [self._lines.shape[1], *(block.dictionary.shape[1] for block in blocks)]
        return np.split(values, np.cumsum(widths)[:-1], axis=-1)

    def _blocks_in_use(self, trial: Trial) -> list[Block]:
        sizes = self.by_block(trial.blocks, trial.sizes)[1:]
        return [block for block, size in zip(trial.blocks, sizes, strict=True) if size.any()]

    def _strengths(self, trial: Trial) -> Vector:
        candidates = self._candidates
        (lines, *others) = self.by_block(trial.blocks, trial.sizes)
        owners = np.repeat(np.arange(len(candidates.sizes)), candidates.sizes)
        terms = owners[candidates.lines.indices[candidates.lines.indptr[1:] - 1]]
        strengths: Vector = np.bincount(terms, lines, len(candidates.sizes)).astype(np.float64)
        for block, sizes in zip(trial.blocks, others, strict=True):
            strengths[list(block.terms)] += sizes.sum()
        return strengths

    def _residuals(self, trial: Trial) -> tuple[Matrix, Matrix]:
        """Give the held-out residuals and their variances, both 0 in a row that was never tested.

        A variance is halfway between the model's and the squared residual, so that neither a wrong
        model nor a few rows decide a test.
        """
        candidates, at = self._candidates, self._tested
        y = candidates.rows.y[at]
        share = candidates.share[at] / candidates.share[at].sum()
        scores = np.array(trial.scores[at].reshape(len(at), -1).T, order="C")
        curvatures = np.empty(scores.shape)
        self._family.evaluate(y, np.ones(len(y)), scores, curvatures)
        scores -= (scores @ share)[:, None]
        if len(scores) > 1:
            curvatures *= 1 - curvatures
        elif self._family.classes is None:
            curvatures *= (scores**2 @ share) / (curvatures @ share)
        residuals, variances = np.zeros((2, len(candidates.share), len(scores)))
        residuals[at] = scores.T
        variances[at] = (scores**2 + curvatures).T / 2
        return residuals, variances

    def _gain(self, old: Trial, new: Trial) -> tuple[float, float]:
        """Give the share of the held-out loss that a round removes, and its standard error."""
        candidates, at = self._candidates, self._tested
        both = np.stack([old.scores[at], new.scores[at]], axis=1)
        before, after = self._family.deviance(candidates.rows.y[at], both).T
        counts = candidates.counts[at]
        gains = before - after
        total = counts @ before + 1e-300
        mean = counts @ gains / counts.sum()
        return counts @ gains / total, np.sqrt(
            candidates.variances[at] @ (gains - mean) ** 2
        ) / total


def _has_turned(curve: Curve) -> bool:
    """Say whether the loss has risen twice, or once in every fold, or has stopped falling."""
    mean = curve.mean
    steps = np.diff(curve.losses[-2:], axis=0)
    return bool(
        curve.choose() < len(mean) - 2 or (steps > 0).all() or mean[-3] < 1.002 * mean.min()
    )
