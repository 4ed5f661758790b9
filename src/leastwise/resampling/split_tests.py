"""Test, on the other half of the rows, the terms that a fit to one half kept."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from leastwise.core.families import Hazards
from leastwise.core.rows import Rows
from leastwise.core.source import MemorySource
from leastwise.core.terms import Terms
from leastwise.core.types import AnyMatrix, Array, Indices, Mask, Matrix, Vector
from leastwise.data.encoding.basis import Pieces
from leastwise.data.encoding.encoder import Encoder
from leastwise.estimators.base import LinearModel
from leastwise.estimators.unpenalized.cox import Cox
from leastwise.estimators.unpenalized.glm import GLM
from leastwise.estimators.unpenalized.inferential import Inferential
from leastwise.estimators.unpenalized.linear import LinearRegression
from leastwise.estimators.unpenalized.logistic import Logistic
from leastwise.inputs.problem import Problem

_ROWS_PER_COLUMN = 5  # in the test that survives separation


def copied(rows: Rows, index: Indices, columns: Indices | slice) -> MemorySource:
    design = rows.design.take_rows(index).take_columns(np.arange(rows.n_columns)[columns])
    rounding = np.broadcast_to(rows.rounding, rows.n_columns)[columns]
    return MemorySource(rows.subset(index).with_design(design, rounding))


def split_test(model: LinearModel, problem: Problem, index: Indices) -> tuple[Mask, Vector]:
    """Give the terms kept, and their p-values with Bonferroni's correction. The rest get 1.

    A term that cannot be tested gets NaN.
    """
    result = model._result
    owners = problem.terms.owners
    rows = problem.rows.batch
    p_values = np.ones(len(problem.terms))
    coef = np.atleast_2d(result.coef)
    groups = None if problem.cv_groups is None else problem.cv_groups[index]
    if result.basis is None:
        kept = np.isin(problem.terms.names, model.selected_)
        columns = np.flatnonzero(kept[owners])
        half = replace(problem, rows=copied(rows, index, columns), terms=problem.terms.only(kept))
        p_values[kept] = _test(half, coef[:, columns], result.fit_intercept, groups)
        return kept, p_values
    # Each of an additive model's shapes is one column: what it adds to the scores.
    basis = result.basis
    X = rows.subset(index).matrix()
    kept = np.zeros(len(p_values), np.bool_)
    used = np.unique(basis.terms.owners[coef.any(axis=0)]).tolist()
    if not used:
        return kept, p_values
    parts = (basis.parts[t].times(X, coef[:, basis.places[t]]) for t in used)
    shapes = np.column_stack([each[:, each.var(axis=0).argmax()] for each in parts])
    source = MemorySource(rows.subset(index).with_design(shapes))
    terms = Terms(len(used))
    half = replace(problem, rows=source, terms=terms, encoder=Encoder(len(used)))
    for t, found in zip(used, _test(half, np.ones((1, len(used))), True, groups), strict=True):
        inputs = owners[basis.parts[t].reads]
        p_values[inputs] = np.where(kept[inputs], np.fmin(p_values[inputs], found), found)
        kept[inputs] = True
    return kept, p_values


def _test(problem: Problem, coef: Matrix, fit_intercept: bool, groups: Array | None) -> Vector:
    rows = problem.rows
    count = len(problem.terms)
    classes = problem.n_classes
    found, sound = np.full(count, np.nan), False
    n_units = len(rows) if groups is None else len(np.unique(groups))
    if 0 < rows.n_columns * max(classes - 1, 1) < n_units - 1:
        model: Inferential = Logistic() if classes else LinearRegression()
        if problem.family.kind == "glm":  # its variance may not be the data's
            model = GLM(**problem.family.arguments, cov_type="HC3")
            if rows.target_moments().mean[0] in problem.family.target_range:
                return found
        if isinstance(family := problem.family, Hazards):
            model = Cox()
            if not family.of_rows(rows.batch.y).event.any():
                return found
        else:
            model.set_params(fit_intercept=fit_intercept)
        if groups is not None:
            model.set_params(cov_type="cluster")
            rows.batch.clusters = groups
        problem = replace(
            problem, only_scored=True, cluster_names=() if groups is None else ("groups",)
        )
        tests = model._solve(problem).term_tests()
        found = tests["p_value"].to_numpy()
        if groups is not None:  # a group's worth of doubt is taken off for each coefficient
            is_chi_squared = "df_resid" not in tests
            df = tests["df"].to_numpy()
            spare = n_units - model.rank_
            squares = np.where(is_chi_squared, tests["statistic"] / df, tests["statistic"])
            found = fdtrc(df, spare, squares * spare / n_units)
        found = np.minimum(found * count, 1.0)
        sound = not model._result.certificate.separated
    if sound or not classes or not count:
        return found
    some = (
        rows.batch if groups is None else rows.batch.subset(np.unique(groups, return_index=True)[1])
    )
    return _by_discriminant(some.matrix(), some.y, problem.terms.owners, coef)


def _by_discriminant(design: AnyMatrix, y: Vector, owners: Indices, coef: Matrix) -> Vector:
    """Test by Wilks' lambda what each term adds to a linear discriminant, which always exists.

    Only the strongest terms are tested, as many as the rows can bear.
    """
    X = Pieces.whole(np.arange(design.shape[1])).values(design)
    X -= X.mean(axis=0)
    sizes = np.bincount(owners)
    scales = X.std(axis=0)
    order = np.argsort(-np.bincount(owners, (coef**2).sum(axis=0) * scales**2), kind="stable")
    tested = order[sizes[order].cumsum() <= max(len(X) // _ROWS_PER_COLUMN, 1)]
    X = X / np.where(scales > 0, scales, 1.0)
    Y = pd.get_dummies(y, drop_first=True).to_numpy(float)
    Y = Y - Y.mean(axis=0)

    def residuals(terms: Indices) -> tuple[float, int]:
        included = X[:, np.isin(owners, terms)]
        fit, _, rank, _ = np.linalg.lstsq(included, Y, 1e-10)
        return float(np.linalg.det((Y - included @ fit).T @ (Y - included @ fit))), int(rank)

    p_values, k = np.ones(len(sizes)), Y.shape[1]
    full, rank = residuals(tested)
    for t in tested:
        without, lower = residuals(tested[tested != t])
        q, left = rank - lower, len(X) - 1 - rank
        if not (q and k and left > k and without > 1e-20):
            p_values[t] = np.nan
            continue
        # Rao's F, which is exact for up to two columns or three classes.
        power = np.sqrt((k * k * q * q - 4) / (k * k + q * q - 5)) if k * k + q * q > 5 else 1.0
        df = (left - (k - q + 1) / 2) * power - (k * q - 2) / 2
        statistic = ((without / max(full, 1e-30)) ** (1 / power) - 1) * df / (k * q)
        p_values[t] = min(fdtrc(k * q, df, max(statistic, 0.0)) * len(tested), 1.0)
    return p_values
