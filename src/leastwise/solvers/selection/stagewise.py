"""Forward stagewise regression: many small moves, each on the column nearest the residual."""

import numpy as np

from leastwise.core.jit import kernel
from leastwise.core.limits import check_memory
from leastwise.core.path import CoefPath, with_facts
from leastwise.core.threads import checkpoint
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.loss import Loss
from leastwise.solvers.selection.space import EXACT


def stagewise_path(loss: Loss, total_weight: float, step: float | None, max_steps: int) -> CoefPath:
    """Give the model after each move, until none helps. `step` is in standard units.

    The fact `correlation` is the largest that is left, as a share of the target's length.
    """
    usable = loss.stats.scale > 0
    norm = loss.stats.target_norm
    p = len(usable)
    too_many = f"A path of max_steps={max_steps:,}", "Lower max_steps, or raise step."
    check_memory(3 * max_steps, *too_many)
    gradient = loss.stats.correlations * usable
    columns, moves, peaks = np.zeros(max_steps + 1, np.intp), *np.zeros((2, max_steps + 1))
    rows, slots = np.empty((8, p)), np.full(p, -1)  # the rows of the Gram matrix in use
    if loss.whole_gram is not None:
        rows, slots = loss.whole_gram, np.arange(p)
    least = max((step or 0.0) / 2, 1e-10 * norm)
    done = 0
    while True:
        checkpoint()
        stop = min(done + 1 + 100_000_000 // p, max_steps)
        done, wanted = _move(
            rows, slots, gradient, step or 0.0, least, done, columns, moves[: stop + 1], peaks
        )
        if wanted < 0 and (done < stop or stop == max_steps):
            break
        if wanted < 0:
            continue
        slots[wanted] = slots.max() + 1
        rows = np.vstack([rows, rows]) if slots[wanted] == len(rows) else rows
        rows[slots[wanted]] = loss.rows().matrix.gram_row(wanted) * usable
    support, places = np.unique(columns[:done], return_inverse=True)
    check_memory(done * len(support), *too_many)
    coefs = np.zeros((done + 1, 1 + len(support), 1))
    coefs[np.arange(1, done + 1), 1 + places, 0] = moves[:done]
    falls = np.abs(moves[:done]) * (2 * peaks[:done] - np.abs(moves[:done]))
    return with_facts(
        loss.original_units(support, coefs.cumsum(axis=0)),
        step=np.arange(done + 1),
        rss=total_weight * np.maximum(norm**2 - np.append(0.0, falls.cumsum()), EXACT * norm**2),
        correlation=peaks[: done + 1] / (norm or 1.0),
    )


@kernel
def _move(
    rows: Matrix, slots: Indices, gradient: Vector, step: float, least: float, done: int,
    columns: Indices, moves: Vector, peaks: Vector,
) -> tuple[int, int]:  # fmt: skip
    """Move until the end. Give the number of moves, and a column whose row is needed, or -1."""
    while True:
        best, peak = 0, 0.0
        for j in range(len(gradient)):
            if abs(gradient[j]) > peak * (1 + 1e-11):
                best, peak = j, abs(gradient[j])
        peaks[done] = peak
        if peak <= least or done == len(moves) - 1:
            return done, -1
        if slots[best] < 0:
            return done, best
        move = np.copysign(step if step > 0.0 else peak, gradient[best])
        row = rows[slots[best]]
        for j in range(len(gradient)):
            gradient[j] -= move * row[j]
        columns[done], moves[done] = best, move
        done += 1
