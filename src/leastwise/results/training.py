"""What a model keeps of its training rows, to explain a prediction and to cut bands."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp

from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.data.columns import frames
from leastwise.data.columns.column import RARE_LEVEL
from leastwise.data.columns.replay import read_columns
from leastwise.data.encoding.review import columns_of
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult

MOST_BANDED = 100  # inputs of a scorecard
_SHARES = (np.arange(100) + 0.5) / 100
_SMALL_POOL = 30  # rows
_ROWS = 2000  # from which percentiles are taken


def with_training_facts(result: FitResult, problem: Problem) -> FitResult:
    """An additive model has found its own averages."""
    result = _without_small_pools(replace(result, level_shares=problem.level_shares()))
    if result.predictor is not None:
        return result
    means = result.term_means if result.basis else _term_means(result, problem.rows)
    result = replace(result, term_means=means)
    if result.predicted_labels is None or len(result.predicted_labels) != 2:
        return result
    second = result.predicted_labels[1] == np.asarray(problem.family.labels)[1]
    share = float(problem.rows.class_weights(2)[int(second)] / problem.rows.total_weight)
    return replace(result, percentiles=_percentiles(result, problem), positive_share=share)


def _without_small_pools(result: FitResult) -> FitResult:
    """A new level joins the rare ones. Where those had too few rows to speak for it, a model that
    answers every row forgets them instead, and so gives them all the typical effect.
    """
    columns = dict(result.encoder.columns)
    for name, shares in (result.level_shares or {}).items():
        is_small = shares.get(RARE_LEVEL, 1.0) * result.n_rows < _SMALL_POOL
        if result.roles.answers_every_row and is_small and name in columns and columns[name].rare:
            columns[name] = replace(columns[name], rare=())
    return replace(result, encoder=replace(result.encoder, columns=columns))


def _term_means(result: FitResult, source: DataSource) -> Matrix:
    coef = np.atleast_2d(result.coef)
    used = np.flatnonzero(coef.any(axis=0))
    moments = source.known_moments() if len(used) else None
    means = (
        moments.mean[used] if moments else column_means(source.batch, used) if len(used) else 0.0
    )
    owners = result.terms.owners[used]
    return np.array(
        [np.bincount(owners, each[used] * means, len(result.terms)) for each in coef], np.float64
    ).T


def column_means(rows: Rows, used: Indices) -> Vector:
    shares = np.zeros(len(rows.all_y))
    shares[rows.index] = rows.weights / rows.total_weight
    if rows.is_sparse:
        return np.asarray(rows.design.rmatvec(shares[None]).ravel()[used])
    X = rows.design.to_matrix()
    if 20 * len(used) < X.shape[1]:
        return np.asarray(shares[rows.index] @ X[:, used][rows.index])
    sums = rows.map_blocks(lambda block, at: shares[rows.index[at]] @ block)
    return np.asarray(np.sum(sums, axis=0)[used])


def _percentiles(result: FitResult, problem: Problem) -> dict[str, Vector]:
    """Give those of each number in a model of two classes. They are rounded, to show no one row."""
    is_used = np.bincount(result.terms.owners, np.atleast_2d(result.coef)[0] != 0) > 0
    X = problem.inputs
    if X is None or sp.issparse(X) or not 0 < is_used.sum() <= 2 * MOST_BANDED:
        return {}
    step = 1 + len(problem.rows) // _ROWS
    if not result.encoder.variables and result.basis is None:
        names = [f"x{j}" for j in np.flatnonzero(is_used)]
        values = np.asarray(np.asarray(X)[::step][:, is_used], np.float64)
    else:
        named = result.named().needed()
        frame = frames.as_frame(X)
        frame = (
            pd.DataFrame(np.asarray(X)[::step]).add_prefix("x") if frame is None else frame[::step]
        )
        columns = columns_of(named.encoder, named.roles)
        names = [k for k in named.encoder.sources if k in columns and columns[k].kind == "number"]
        frame = read_columns(frame[names], named.encoder.columns)
        values = frame.to_numpy(np.float64, na_value=np.nan, copy=True)
        for j, name in enumerate(names):
            values[frames.is_among(values[:, j], columns[name].codes), j] = np.nan
    values = np.sort(values, axis=0)
    counts = np.sum(~np.isnan(values), axis=0)
    found = np.take_along_axis(values, (_SHARES[:, None] * counts).astype(np.intp), 0)
    gaps = np.diff(found, axis=0)
    steps = np.nanmedian(np.where(gaps > 0, gaps, np.where(gaps.any(axis=0), np.nan, 1.0)), axis=0)
    digits = -np.floor(np.log10(np.nan_to_num(steps, nan=1.0)))
    return {
        name: each.round(int(count))
        for name, each, count, n in zip(names, found.T, digits, counts, strict=True)
        if n
    }
