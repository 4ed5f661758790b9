"""One coefficient that is valid after the lasso has chosen among the controls."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import fdtrc, ndtri

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, collecting, listing, pass_on
from leastwise.core.families import Gaussian
from leastwise.core.options import names_its_arguments
from leastwise.core.rows import Rows
from leastwise.core.source import MemorySource
from leastwise.core.terms import Term, Terms
from leastwise.core.threads import using
from leastwise.core.types import AnyMatrix, Indices, Matrix, Table, Vector, reciprocal
from leastwise.data.columns import frames
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.encoding.roles import Roles
from leastwise.data.readers.sheet import Sheet
from leastwise.estimators.penalized.lasso import Lasso
from leastwise.estimators.unpenalized.linear import LinearRegression
from leastwise.fitting.fit import listed_clusters
from leastwise.inputs.problem import Problem
from leastwise.preparing.gaps import DROP_IF_FEW
from leastwise.preparing.memory import MemoryDataset
from leastwise.preparing.spec import ModelSpec
from leastwise.solvers.absorbing.projection import Absorber
from leastwise.solvers.absorbing.pruning import Pruned
from leastwise.solvers.absorbing.within import within_rounding
from leastwise.solvers.least_squares import LeastSquares, least_squares

_SHARE = 0.9
"""Of the penalty that noise would seldom pass. At 1.1, as the theory has it, a few hundred rows
often lose confounders. Well under this, the noise that is chosen biases the estimate."""
_CLEAR = 0.01  # a p-value
_ROUNDS, _FIRST_COLUMNS = 4, 5


class TreatmentEffect(NamedTuple):
    table: pd.DataFrame
    controls: list[str]
    """The columns that were chosen."""
    n_offered: int
    n_rows: int


@names_its_arguments
@documented
def treatment_effect(
    data: Table, target: str, treatment: str, *, clusters: str | Sequence[str] | None = None,
    drop: Sequence[str] = (), use: Sequence[str] = (), missing: str = DROP_IF_FEW,
    level: float = 0.95, n_jobs: int | None = None,
) -> pd.DataFrame:  # fmt: skip
    """Estimate one column's coefficient, with an interval that allows for the choice of controls.

    This is the double selection of Belloni, Chernozhukov and Hansen. One lasso chooses the columns
    that predict the target, and another those that predict the treatment. Least squares on them all
    gives the estimate, with HC3 or clustered errors. There may be more controls than rows, if few
    of them matter. It is an effect only if they include every confounder, and nothing that the
    treatment causes.

    Parameters
    ----------
    data : data frame
        The table, from pandas, polars or Arrow.
    target : str
        The outcome, for which every other column is a possible control. Or a formula, whose terms
        are the treatment and the possible controls. Effects after a bar are always absorbed.
    treatment : str
        A column of numbers, or of two levels.
    drop : sequence of str
        Columns to leave out.

    Returns
    -------
    pandas.DataFrame
        One row, with the columns of `coef_table()`.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> lw.treatment_effect(data, "progression", "bmi")[["estimate", "lower", "upper"]].round(1)
            estimate  lower  upper
    column
    bmi          5.7    4.2    7.2
    """
    spec = ModelSpec(
        target, clusters=listed_clusters(clusters), drop=drop, missing=missing, use=use
    )
    with using(n_jobs):
        return double_selection(data, spec, treatment, level).table


def double_selection(data: Table, spec: ModelSpec, treatment: str, level: float) -> TreatmentEffect:
    table = data if isinstance(data, Sheet) else frames.require_frame(data)
    treatment = frames.find_column(list(table.columns), treatment)
    spec = replace(
        spec,
        use=[*([spec.use] if isinstance(spec.use, str) else spec.use), treatment],
        family=Gaussian(),
    )
    dataset = MemoryDataset.of(table, spec)
    problem = dataset.problem
    j = _column_of(problem, treatment)
    rows = problem.rows.batch
    names = np.array(problem.terms.column_names)
    X, y, groups = _within_effects(problem)
    d = X[:, [j]].toarray()[:, 0] if sp.issparse(X) else X[:, j]
    others = np.delete(np.arange(len(names)), j)
    controls, owners = X[:, others], problem.terms.owners[others]
    chosen = np.union1d(*(_chosen(controls, each, groups) for each in (y, d)))
    chosen = others[_with_whole_terms(controls, np.column_stack([y, d]), owners, chosen)]
    columns = np.append(j, chosen)
    design = rows.design.take_columns(columns).to_array()
    rounding = np.broadcast_to(rows.rounding, len(names))[columns]
    last = replace(
        problem,
        rows=MemorySource(Rows(design, rows.y, None, rounding, rows.clusters)),
        encoder=Encoder(len(columns)),
        terms=Terms([Term(name, (name,)) for name in names[columns].tolist()]),
        roles=Roles(structure=problem.roles.structure),
        level_shares=dict,
    )
    cov_type = "cluster" if spec.clusters else "HC1" if problem.structured else "HC3"
    with collecting() as notices:
        model = LinearRegression(cov_type=cov_type)._solve(last)
    row = model.coef_table(level).loc[[names[j]]]
    if row["std_error"].isna().all():
        raise InputError(
            f"{treatment!r} is constant, or follows exactly from the controls "
            f"{listing(names[chosen])}, so it has no effect of its own. Leave out the columns "
            "that are made from it."
        )
    pass_on(notice for notice in notices if re.search(r"has only \d|^Left out", str(notice)))
    return TreatmentEffect(row, names[chosen].tolist(), len(others), model._result.n_rows)


def _within_effects(problem: Problem) -> tuple[AnyMatrix, Vector, Indices | None]:
    """Give the columns, the target and the first clusters, less any absorbed effects."""
    rows = problem.rows.batch
    groups = None if rows.clusters is None else rows.clusters.reshape(len(rows), -1)[:, 0]
    if problem.structured is None:
        return rows.matrix(), rows.y, groups
    pruned = Pruned.of([each.codes for each in problem.structured.absorbed], None, None)
    if not len(kept := pruned.kept):
        raise InputError("The absorbed effects fit every row exactly. Absorb fewer of them.")
    given = [*np.ascontiguousarray(rows.design.to_array()[kept].T), rows.y[kept]]
    weights = np.ones(len(kept))
    left = Absorber(pruned.factors()).project(given, weights).residuals
    within_rounding(given, left, weights, np.zeros(len(given)))
    return left[:-1].T, left[-1], None if groups is None else groups[kept]


def _with_whole_terms(X: AnyMatrix, Y: Matrix, owners: Indices, chosen: Indices) -> Indices:
    """Add each factor or curve that clearly helps as a whole, as the lasso would not see."""

    def fit(columns: Indices) -> LeastSquares:
        return least_squares(MemorySource(Rows(X[:, columns], Y)), True)

    n = len(Y)
    for t in np.flatnonzero(np.bincount(owners) > 1):
        wider = np.union1d(chosen, np.flatnonzero(owners == t))
        if len(wider) > 0.75 * n:
            continue
        before, after = fit(chosen), fit(wider)
        df, spare = after.rank - before.rank, n - 1 - after.rank
        statistics = (before.rss - after.rss) * reciprocal(after.rss) * spare / max(df, 1)
        if df and fdtrc(df, spare, statistics.max()) < _CLEAR:
            chosen = wider
    return chosen


def _column_of(problem: Problem, treatment: str) -> int:
    if problem.roles.structure.random or problem.roles.structure.instruments:
        raise InputError("Double selection takes no random terms or instruments. Leave them out.")
    terms = problem.terms
    reading = [
        t for t, sources in enumerate(problem.encoder.term_sources()) if treatment in sources
    ]
    columns = np.flatnonzero(np.isin(terms.owners, reading))
    if len(columns) != 1:
        raise InputError(
            f"The treatment must be one column of the model, and {treatment!r} is "
            f"{len(columns):,}. Give a number or two levels, with no gap, in one term of its own."
        )
    return int(columns[0])


def _chosen(X: AnyMatrix, y: Vector, groups: Indices | None) -> Indices:
    """Run the lasso with each column's penalty in proportion to the noise in its own score."""
    n, p = X.shape
    chosen: Indices = np.empty(0, np.intp)
    if not p or not np.ptp(y):
        return chosen
    means = np.ravel(X.mean(axis=0))
    units = np.arange(n) if groups is None else groups

    def deviations(residuals: Vector) -> Vector:
        adder = sp.csc_array((residuals, units, np.arange(n + 1)))
        if not sp.issparse(X):
            return np.asarray(np.sqrt(np.sum((adder @ (X - means)) ** 2, axis=0) / n))
        sums, totals = adder @ X, adder.sum(axis=1)
        squares = (
            sums.power(2).sum(axis=0) - 2 * means * (totals @ sums) + means**2 * (totals @ totals)
        )
        return np.asarray(np.sqrt(np.maximum(squares, 0.0) / n))

    def residuals_of(columns: Indices) -> Vector:
        if not len(columns):
            return np.asarray(y - y.mean())
        fit = least_squares(MemorySource(Rows(X[:, columns], y)), True)
        left = y - X[:, columns] @ fit.coef[0] - fit.intercept[0]
        return np.asarray(left * np.sqrt(n / max(n - 1 - fit.rank, 1)))

    alpha = _SHARE * float(ndtri(1 - 0.05 / np.log(max(n, 3)) / p)) / np.sqrt(n)
    at_first = deviations(y - y.mean())
    strengths = np.abs((y - y.mean()) @ X) * reciprocal(at_first)
    chosen = np.argsort(-strengths, kind="stable")[: min(_FIRST_COLUMNS, n // 4)]
    for _ in range(_ROUNDS):
        factors = np.maximum(deviations(residuals_of(chosen)), 1e-4 * at_first) + (at_first == 0)
        chosen = np.flatnonzero(Lasso(alpha, penalty_factor=factors).fit(X, y).coef_)
    return chosen
