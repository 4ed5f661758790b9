"""How surely a selecting estimator keeps each term, and p-values that survive its selection."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from leastwise.core.docstrings import documented
from leastwise.core.errors import ConvergenceWarning, InputError, collecting, warn
from leastwise.core.limits import check_memory
from leastwise.core.progress import Progress
from leastwise.core.rows import Rows
from leastwise.core.threads import parallel_map, using
from leastwise.core.types import Array, Indices, Mask, Matrix, Table, Vector
from leastwise.data.columns.frames import require_columns, require_frame
from leastwise.estimators.base import LinearModel
from leastwise.estimators.generalized import with_dispersion
from leastwise.fitting.fit import adapted, unfitted
from leastwise.inputs.arguments import integer
from leastwise.inputs.problem import Problem
from leastwise.preparing.memory import MemoryDataset
from leastwise.preparing.spec import ModelSpec
from leastwise.resampling.split_tests import copied, split_test
from leastwise.results import display
from leastwise.tuning.copies import are_copies

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAST_QUANTILE = 0.05
_GROUP = "(group)"


class Stability:
    """The result of `stability`.

    Attributes
    ----------
    n_splits_ : int
        The number of random splits.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> result = lw.stability(lw.Lasso(10, standardize=True), data, "progression")
    >>> result.n_splits_
    50
    """

    def __init__(self, table: pd.DataFrame, n_splits: int) -> None:
        self._table, self.n_splits_ = table, n_splits

    def table(self) -> pd.DataFrame:
        """Give the evidence for each term.

        Returns
        -------
        pandas.DataFrame
            `frequency` is the share of the splits that kept the term. `p_value` is NaN if the
            term could seldom be tested. `false_selections` bounds the expected number of
            useless terms that are kept at least as often (Meinshausen and Bühlmann, 2010); it
            is NaN up to a frequency of a half.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> result = lw.stability(lw.Lasso(10, standardize=True), data, "progression")
        >>> result.table()["frequency"]["bmi"].item()
        1.0
        """
        bounds = map(partial(false_selections, self._table["frequency"]), self._table["frequency"])
        return self._table.assign(false_selections=list(bounds))

    @documented
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how often each term was kept.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> result = lw.stability(lw.Lasso(10, standardize=True), data, "progression")
        >>> result.plot().get_xlabel()
        'share of half-samples that keep it'
        """
        return display.share_plot(
            self._table["frequency"], "share of half-samples that keep it", ax
        )

    def __repr__(self) -> str:
        return str(display.stability_summary(self))


def false_selections(frequencies: "pd.Series[float]", least: float) -> float:
    """Bound the expected number of useless terms that are kept at least so often."""
    if least <= 0.5:
        return np.nan
    return min(
        float(frequencies.sum()) ** 2 / ((2 * least - 1) * len(frequencies)), len(frequencies)
    )


@documented
def stability(
    estimator: Any,
    X: Table,
    y: Any,
    *,
    n_splits: int = 50,
    cv_groups: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Stability:
    """Measure how surely each term matters, with p-values that hold after selection.

    It selects terms on a random half of the rows and tests them on the other half, many
    times over (Meinshausen, Meier and Bühlmann, 2009). The chance that any useless term
    gets a p-value under a is at most a, provided that the estimator keeps the true terms.

    Parameters
    ----------
    estimator : estimator
        A leastwise estimator that selects terms, such as `LassoCV()`.
    y : array-like of shape (n_rows,) or str
        The target. With a frame, it may be a column name or a formula.
    n_splits : int
        The number of random splits.
    cv_groups : str or array-like of shape (n_rows,)
        A label for each row, such as its subject, or the name of such a column. Rows with
        one label stay in one half, and the tests allow for their likeness. Rows that are
        copies of one another count once in any case.
    random_state : int
        The seed of the splits.

    Returns
    -------
    Stability
        How often each term was kept, and its p-value.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> result = lw.stability(lw.Lasso(10, standardize=True), data, "progression")
    >>> result.table().query("p_value < 0.05").index.tolist()
    ['bmi', 'bp', 's5']
    """
    if not (isinstance(estimator, LinearModel) and estimator._selects):
        raise InputError(
            f"{estimator!r} selects no terms. Give one that does, such as lw.LassoCV()."
        )
    estimator = unfitted(estimator)
    with using(n_jobs):
        if isinstance(y, str):
            if not isinstance(cv_groups, str | None):
                X = require_frame(X).assign(**{_GROUP: np.asarray(cv_groups)})
                cv_groups = _GROUP
            spec = ModelSpec(
                y, cv_groups=cv_groups, task=estimator._family.task, family=estimator._family
            )
            dataset = MemoryDataset.of(X, spec, estimator._fit_intercept)
            estimator = adapted(
                estimator, replace(dataset.spec, cv_groups=None), dataset.formula.intercept
            )
            problem = dataset.problem
        else:
            if isinstance(cv_groups, str):
                frame = require_frame(X)
                require_columns(frame, [cv_groups])
                X = frame.drop(columns=cv_groups)
                cv_groups = frame[cv_groups]
            problem = estimator._prepare(X, y, cv_groups=cv_groups)
            problem.rows.batch.check()  # no half-sample would make the deferred check
        return split_many(
            estimator, problem, integer("n_splits", n_splits, 1), random_state, progress
        )


def split_many(
    estimator: Any, problem: Problem, n_splits: int, random_state: Any, progress: bool
) -> Stability:
    problem = with_dispersion(problem)
    rows = problem.rows.batch
    rng = np.random.default_rng(random_state)
    names = problem.terms.names
    check_memory(n_splits * (len(names) + 200), f"n_splits={n_splits:,}", "Ask for fewer.")
    index = _without_copies(rows)
    strata = problem.strata
    groups = problem.cv_groups
    if groups is not None and len(np.unique(groups[index])) < 8:
        raise InputError("Splitting whole groups needs at least 8 of them.")
    if len(index) < 8 or rows.all_y.ndim > 1:
        raise InputError(
            f"Splitting needs one target and at least 8 rows, and there are {len(index)}."
        )
    if strata is not None and np.bincount(strata[index]).min() < 2:
        assert problem.family.classes is not None
        raise InputError(
            f"Class {problem.family.classes[np.bincount(strata[index]).argmin()]!r} has one row. "
            "Add more."
        )

    def run(generator: np.random.Generator) -> tuple[Mask, Vector, list[Warning]]:
        first, second = _halves(generator, index, strata, groups)
        half = replace(
            problem,
            rows=copied(rows, first, slice(None)),
            cv_groups=None if groups is None or estimator._splitter is None else groups[first],
            folds=None,
            only_scored=True,
        )
        with collecting() as notices:
            kept, p_values = split_test(clone(estimator)._solve(half), problem, second)
        counter.advance()
        return kept, p_values, notices

    with Progress("Splitting the rows", n_splits, progress) as counter:
        kept, p_values, notices = zip(*parallel_map(run, rng.spawn(n_splits)), strict=True)
    for notice in [n for each in notices for n in each if isinstance(n, ConvergenceWarning)][:1]:
        warn(f"In a half-sample: {notice}", ConvergenceWarning)
    columns = {"frequency": np.mean(kept, axis=0), "p_value": _aggregate(np.array(p_values))}
    return Stability(pd.DataFrame(columns, index=pd.Index(names, name="term")), n_splits)


def _without_copies(rows: Rows) -> Indices:
    """Give the positions of the rows, with one for each set of copies."""
    if rows.all_y.ndim > 1:
        return rows.index
    X = rows.matrix()
    probes = np.random.default_rng(0).normal(size=rows.n_columns)
    # Each row is summed in the same order, so copies agree to the last bit.
    sums = (
        X.tocsr() @ probes if rows.is_sparse else np.sum(np.ascontiguousarray(X) * probes, axis=1)
    )
    patterns = pd.factorize(sums)[0]
    if not are_copies(patterns, rows.y):
        return rows.index
    return rows.index[~pd.DataFrame({"pattern": patterns, "y": rows.y}).duplicated().to_numpy()]


def _halves(
    rng: np.random.Generator, index: Indices, strata: Array | None, groups: Array | None
) -> tuple[Indices, Indices]:
    """Split some rows at random, with the classes in balance, and each group in one half."""
    codes = np.arange(len(index)) if groups is None else pd.factorize(groups[index])[0]
    order = rng.permutation(codes.max() + 1)
    if strata is not None:
        usual = np.bincount(codes, strata[index]) / np.bincount(codes)
        order = order[np.argsort(usual[order], kind="stable")]
    in_first = np.isin(codes, order[::2])
    return rng.permutation(index[in_first]), index[~in_first]


def _aggregate(p_values: Matrix) -> Vector:
    """Take the best quantile, each divided by its level, and pay for having looked at them all."""
    levels = np.arange(1, len(p_values) + 1) / len(p_values)
    ratios = (np.sort(np.nan_to_num(p_values, nan=1.0), axis=0) / levels[:, None])[
        levels >= _LEAST_QUANTILE
    ]
    aggregated = np.minimum((1 - np.log(_LEAST_QUANTILE)) * ratios.min(axis=0), 1.0)
    untested = (np.isnan(p_values).mean(axis=0) > 0.5) & (aggregated == 1)
    return np.where(untested, np.nan, aggregated)
