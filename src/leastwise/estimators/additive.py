"""Additive regression and classification."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.rows import Rows
from leastwise.core.types import Indices
from leastwise.estimators.base import Passes
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.generalized import Generalized
from leastwise.estimators.regressor import Regressor
from leastwise.estimators.tuned import Tuned
from leastwise.inputs.arguments import MAX_ITER, integer, number
from leastwise.inputs.problem import Problem
from leastwise.inputs.targets import MAX_CLASSES
from leastwise.results.result import FitResult
from leastwise.results.sections import (
    Certificate,
    Hyperparameters,
    Tuning,
)
from leastwise.shape_search.assembly import assemble, describe
from leastwise.shape_search.candidates import Candidates
from leastwise.shape_search.search import Search

SEARCHED_ROWS = 20_000
_SMALL = 2_000_000  # entries of a sparse design that is quicker to work on as a dense one


@dataclass(eq=False, repr=False)
class _Additive(Tuned):
    pairs: Any = "auto"
    _: KW_ONLY
    cv: Any = 5
    tol: float = 1e-06
    max_iter: int = MAX_ITER
    n_jobs: int | None = None
    random_state: Any = 0

    _selects, _fit_intercept = True, True
    _why_in_memory = "it places its knots and tests its pairs on single rows"

    @property
    def _passes(self) -> Passes:
        return "memory"

    def _most_pairs(self) -> int:
        if not isinstance(self.pairs, str):
            return integer("pairs", self.pairs)
        if self.pairs != "auto":
            raise InputError(f'pairs must be "auto" or a whole number, not {self.pairs!r}.')
        return 1000

    def _fit(self, problem: Problem) -> FitResult:
        most = self._most_pairs()
        tol = number("tol", self.tol)
        problem.rows.batch.check()
        given = problem.rows.batch
        splits = problem.splits(self._splitter, self.random_state)
        rows = _compact(given)
        fractional = problem.rows.weight_summary()[0]
        some = _sample(rows)
        searched = rows if len(some) == len(rows) else _compact(rows.subset(some))
        candidates = Candidates(searched, problem.encoder, problem.terms.sizes, fractional)
        splits = _among(splits, given, given.index[some], problem.n_classes > 0)
        search = Search(candidates, problem.family, splits, integer("max_iter", self.max_iter, 1))
        written = (tuple(margins) for margins in problem.terms.margins())
        trial = search.run(most, {tuple(sorted(each)) for each in written if len(each) == 2})
        if searched is not rows:
            trial = search.on_more_rows(trial, rows)
        fit = trial.solver(tol).solve(np.array([trial.alpha]))
        lines, *others = search.by_block(trial.blocks, np.atleast_2d(fit.coef(0)))
        lines = (candidates.lines @ lines.T).T
        pairs = zip(trial.blocks, others, strict=True)
        blocks = {block: coef @ block.dictionary.T for block, coef in pairs if coef.any()}
        basis, coef, intercept = assemble(candidates, problem.terms, lines, blocks)
        intercept += fit.intercept(0) + lines @ (candidates.stats.mean - search.origin)
        curve = trial.curve
        table = {"alpha": trial.alphas, "mean_loss": curve.mean, "std_error": curve.std_error}
        n_iter = max(int(fit.facts["n_iter"][0]), 1)
        flat = problem.family.classes is None
        return FitResult.of(
            replace(problem, terms=basis.terms),
            coef[0] if flat else coef,
            float(intercept[0]) if flat else intercept,
            certificate=Certificate(float(fit.dual_gaps[0]), n_iter),
            hyperparameters=Hyperparameters(float(trial.alpha)),
            tuning=Tuning(pd.DataFrame(table)),
            additive=None if problem.only_scored else describe(candidates, basis, coef),
            basis=basis,
        )

    def _restate(self, problem: Problem) -> Self:
        return self._adopt(replace(self._result, roles=problem.roles, n_rows=len(problem.rows)))


def _compact(rows: Rows) -> Rows:
    """Give the rows of positive weight alone, stored by column."""
    X = rows.matrix()
    if rows.is_sparse:
        X = X.toarray() if X.shape[0] * X.shape[1] <= _SMALL else sp.csc_array(X)
    X = X if sp.issparse(X) else np.asfortranarray(X, np.float64)
    return rows.with_design(X, rows.rounding)


def _sample(rows: Rows) -> Indices:
    """Give the rows to search on: all, or some that include each column's ends and every class."""
    if len(rows) <= SEARCHED_ROWS or rows.is_sparse or 20 * rows.n_columns > SEARCHED_ROWS:
        return rows.index
    values, firsts = np.unique(rows.y, return_index=True)
    some = np.random.default_rng(0).permutation(len(rows))[:SEARCHED_ROWS]
    ends = (
        rows.matrix().argmin(axis=0),
        rows.matrix().argmax(axis=0),
        firsts[: MAX_CLASSES * (len(values) <= MAX_CLASSES)],
    )
    return np.unique(np.concatenate([some, *ends]))


def _among(
    splits: list[tuple[Indices, Indices]], rows: Rows, kept: Indices, classes: bool
) -> list[tuple[Indices, Indices]]:
    """Give splits as positions among the rows `kept`. No class that training lacks is held out."""
    places = np.full(len(rows.all_y), -1)
    y = rows.all_y[kept]
    found = []
    places[kept] = np.arange(len(kept))
    for split in splits:
        train, test = (at[at >= 0] for at in (places[each] for each in split))
        if classes:
            lacking = ~np.isin(y, y[train])
            train = np.append(train, np.flatnonzero(lacking))
            test = test[~lacking[test]]
        found.append((train, test))
    return found


@documented
@dataclass(eq=False, repr=False)
class Additive(_Additive, Regressor):
    """Predict by a sum of lines, curves, levels and a few interactions, all found from the data.

    It fits the lasso to a basis that it builds. Lines enter first. Curves, and then
    pairs, join them where the held-out residuals call for it and the held-out loss then
    clearly falls. A curve is straight between knots at the column's quantiles. Past the
    training range, a line or a curve goes on at a gentle slope for one more width of
    that range and then stays level, and a pair stays level.

    It needs the rows in memory. For tests and intervals, write the shapes that it finds
    into a formula, and fit `LinearRegression` to other rows.

    Attributes
    ----------
    coef_ (basis)
    intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_ (basis)
    alpha_, dual_gap_, n_iter_, cv_results_

    Examples
    --------
    >>> import numpy as np
    >>> import leastwise as lw
    >>> X = np.random.default_rng(0).uniform(-2, 2, (500, 2))
    >>> model = lw.Additive().fit(X, np.abs(X[:, 0]) + X[:, 1])
    >>> model.predict([[-1.0, 0.0], [1.0, 1.0]]).round(1)
    array([1., 2.])
    """


@documented
@dataclass(eq=False, repr=False)
class LogisticAdditive(_Additive, Classifier):
    """Model log-odds by a sum of lines, curves, levels and a few interactions, found from the data.

    It fits the logistic lasso to a basis that it builds. Lines enter first. Curves, and
    then pairs, join them where the held-out residuals call for it and the held-out loss
    then clearly falls. A curve is straight between knots at the column's quantiles.
    Past the training range, a line or a curve goes on at a gentle slope for one more
    width of that range and then stays level, and a pair stays level. It needs the rows
    in memory.

    Attributes
    ----------
    classes_
    coef_ (basis)
    intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_ (basis)
    alpha_, dual_gap_, n_iter_, cv_results_

    Examples
    --------
    >>> import numpy as np
    >>> import leastwise as lw
    >>> X = np.random.default_rng(0).uniform(-2, 2, (500, 2))
    >>> model = lw.LogisticAdditive().fit(X, np.abs(X[:, 0]) > 1)
    >>> model.predict([[-1.5, 0.0], [0.0, 0.0], [1.5, 0.0]])
    array([ True, False,  True])
    """


@dataclass(eq=False, repr=False)
class GLMAdditive(_Additive, Generalized):
    """The method "glm-additive": `Additive` on the scale of a generalised linear model's link."""

    _: KW_ONLY
    family: str = "poisson"
    link: str | None = None
    power: float = 1.5
