"""Which solver a penalised problem gets. Every threshold between solvers is in this file.

A working set grows along a path, so a choice gives the sizes at which one form takes over from
another. All forms reach the same certified answer, and differ only in their speed.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.solvers.loss import Loss
from leastwise.solvers.penalties.base import Penalty

MAX_HESSIAN = 4000
"""With more parameters than this in play, rows in memory are solved without a Hessian."""
_MAX_DUAL_ROWS = 2000  # for a form whose matrices are n by n


@dataclass(frozen=True)
class LassoChoice:
    """For squared error and the elastic net. Sizes count columns."""

    holds_all: bool = True
    """Whether the working set has every column from the start."""
    gram_limit: float = np.inf
    """A larger working set is solved by sweeps over the residual, and not on its Gram matrix."""
    dual_from: float = np.inf
    """With so many columns in use, Newton's method on the residual takes over."""
    sweeps_all_first: bool = False
    """Whether a lone alpha is first tried by sweeps over every column."""


@dataclass(frozen=True)
class NewtonChoice:
    """For any other loss or penalty. Sizes count parameters, the intercepts included."""

    holds_all: bool = False
    compiled_limit: float = 0
    """Up to this size, one kernel follows the whole path."""
    passes_from: float = np.inf
    """From this size on, a step is found by passes over the columns, and not from a Hessian."""
    hessian_limit: float = np.inf
    """Past this size no Hessian is formed, even where passes are slow to converge."""
    sweeps: bool = False
    """Whether those passes are coordinate descent, and not conjugate gradients."""
    rotated_from: float = np.inf
    """From this size on, groups are swept on their own columns, which are then the smaller."""
    row_space: bool = False
    """Whether ridge is solved on a factor of the rows' products."""
    sweeps_all_first: bool = False
    few: int = 120
    """With no more parameters than this in all, the working set takes every column."""
    affordable: int = 1500
    """With no more than this, it does so once it has half of them."""


def choose_solver(loss: Loss, penalty: Penalty) -> LassoChoice | NewtonChoice:
    if loss.family.is_quadratic and penalty.is_separable:
        return _for_lasso(loss, penalty)
    return _for_newton(loss, penalty)


def _for_lasso(loss: Loss, penalty: Penalty) -> LassoChoice:
    if loss.on_rows is None:
        return LassoChoice()
    if loss.on_rows.matrix.has_short_columns:  # sweeps are cheap on those, and crawl on dense ones
        return LassoChoice(holds_all=False, gram_limit=1500, sweeps_all_first=True)
    n = len(loss.on_rows.y)
    p = len(loss.stats.scale)
    has_ridge = penalty.curvatures * loss.stats.target_norm > penalty.limits / 50
    suits_dual = n <= _MAX_DUAL_ROWS and bool(has_ridge[penalty.movable].all())
    is_small = n * p <= 200_000 and (suits_dual or p <= 1200)
    dual_from = np.inf
    if suits_dual:
        dual_from = 0 if is_small and p > 2 * n else n * (1 + n / 1000)
    return LassoChoice(is_small, min(max(3 * n, 2500), 5000), dual_from)


def compiled_limit(loss: Loss) -> float:
    """Give the most parameters for which a path is quicker in one kernel than from Python."""
    if loss.family.is_quadratic:
        return 400
    # With more rows, alphas that share each pass gain more than Python costs.
    if loss.on_rows is None or len(loss.on_rows.y) > 6000:
        return 0
    return min(400.0, float(np.sqrt(1e8 / len(loss.on_rows.y))))


def _for_newton(loss: Loss, penalty: Penalty) -> NewtonChoice:
    m = loss.n_scores
    size = m * len(loss.stats.scale)
    compiled = compiled_limit(loss)
    holds_all = size + m <= compiled and (size <= 200 or loss.family.is_quadratic)
    if loss.on_rows is None:
        return NewtonChoice(holds_all, compiled)

    n = len(loss.on_rows.y)
    is_short = loss.on_rows.matrix.has_short_columns
    has_l1 = bool(penalty.limits[penalty.movable].any())
    passes_from = 2501 if has_l1 and m <= 8 else 601
    if is_short and penalty.is_separable:
        passes_from = 400 - 15 * m
    sweeps = is_short and penalty.is_separable and has_l1
    is_plain_ridge = not (has_l1 or penalty.unpenalised.any() or penalty.is_bounded)
    is_wide = penalty.movable.sum() * min(loss.pass_cost, n) > 1.3 * n * n
    row_space = penalty.is_separable and is_plain_ridge and bool(is_wide) and n <= _MAX_DUAL_ROWS
    return NewtonChoice(
        holds_all=holds_all and not row_space,
        compiled_limit=compiled,
        passes_from=passes_from,
        hessian_limit=MAX_HESSIAN,
        sweeps=sweeps,
        rotated_from=n // 2 + 1 if loss.family.is_quadratic and not is_short else np.inf,
        row_space=row_space,
        sweeps_all_first=sweeps and not holds_all and size <= 300_000,
    )
