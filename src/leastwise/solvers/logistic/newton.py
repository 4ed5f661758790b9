"""Maximum likelihood by Newton-Raphson with step halving, and the detection of separation.

When the classes overlap, Newton's steps shrink to nothing. When they are separated the loss
levels off while the steps stay long, and a step is then itself a separating direction. So the
check runs only on such fits, and needs no linear program.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import block_diag, lapack

from leastwise.core.threads import checkpoint
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.logistic.likelihood import Likelihood
from leastwise.solvers.source import LossSource, Separation

_CONVERGED = 1e-20  # the squared Newton decrement: twice the loss that is left to gain
_LEVEL = 1e-9  # below this, a long step suggests separation


class Classes(LossSource, Protocol):
    def separation(self, members: Indices, theta: Matrix, step: Matrix) -> Separation | None: ...


@dataclass(frozen=True)
class Maximum:
    theta: Matrix
    loss: float
    upper: Matrix
    """The Cholesky factor of the Hessian, without the intercepts if there are none."""
    gap: float
    n_iter: int
    converged: bool
    separation: Separation | None


def cholesky(hessian: Matrix) -> Matrix:
    """Factorise, with the least damping that rounding makes necessary."""
    for damping in (0.0, *10.0 ** np.arange(-15, 1, 2)):
        damped = hessian + np.diag(damping * hessian.diagonal() + 1e-200) if damping else hessian
        upper, failed = lapack.dpotrf(damped)
        if not failed:
            break
    return np.asarray(upper)


def _solve(upper: Matrix, gradient: Vector, pairs: list[tuple[Vector, Vector]]) -> Vector:
    """Apply the inverse Hessian, corrected by the BFGS updates of later steps."""
    if not pairs:
        return np.asarray(lapack.dpotrs(upper, gradient)[0]) if len(gradient) else gradient
    step, change = pairs[-1]
    along = step @ gradient / (step @ change)
    rest = _solve(upper, gradient - along * change, pairs[:-1])
    corrected: Vector = rest + step * (along - change @ rest / (step @ change))
    return corrected


def maximise(
    source: Classes, members: Indices, start: Matrix | None, max_iter: int, R: Matrix | None = None
) -> Maximum:
    """Minimise the loss over independent columns. A dear Hessian serves for several steps.

    R, the triangular factor of the standard members, gives the null model's Hessian for nothing.
    """
    m = source.n_scores
    skip = 0 if source.centred else source.n_scores
    theta = np.vstack([source.null, np.zeros((len(members), m))]) if start is None else start
    reuse, age = min(len(members) * m // 12, 25), np.inf  # steps that cost about one Hessian
    now = source.evaluate(members, theta[None])
    separation = None
    previous = np.inf
    pairs: list[tuple[Vector, Vector]] = []
    if R is not None and start is None:
        upper = np.kron(block_diag(1.0, R), cholesky(now.curvatures[0]))[skip:, skip:]
        age = 0
    for n_iter in range(1, max_iter + 2):
        checkpoint()
        gradient = now.gradients[0].ravel()[skip:]
        step = np.zeros(theta.size)
        for _ in range(2):
            if age > reuse:
                upper = cholesky(source.hessian(members, theta)[skip:, skip:])
                age = 0
                pairs = []
            step[skip:] = _solve(upper, gradient, pairs)
            decrement = float(step[skip:] @ gradient)
            if age == 0 or (decrement > _CONVERGED / 100 and n_iter <= max_iter):
                break
            age = np.inf  # only a fresh Hessian may end the search
        direction = step.reshape(theta.shape)
        length = np.abs(step).max(initial=0.0)
        level = decrement < _LEVEL and length > 1e-3 and age == 0
        separation = source.separation(members, theta, direction) if level else None
        stalled = age == 0 and previous / 4 < decrement < 1e-16 and length < 1e-6
        converged = (decrement <= _CONVERGED or stalled) and separation is None
        if converged or separation or n_iter > max_iter:
            break
        for _ in range(60):
            trial = source.evaluate(members, (theta + direction)[None])
            if trial.losses[0] <= now.losses[0] * (1 + 1e-13):
                break
            direction, age = direction / 2, np.inf
        change = gradient - trial.gradients[0].ravel()[skip:]
        if direction.ravel()[skip:] @ change > 0:
            pairs.append((direction.ravel()[skip:], change))
        theta = theta + direction
        now = trial
        age = age + 1
        previous = decrement
        if decrement < 1e-5 and length > 0.1:
            age = np.inf
    if converged:
        theta = theta + direction
    return Maximum(
        theta,
        float(now.losses[0]),
        upper,
        decrement / 2,
        min(n_iter, max_iter),
        converged,
        separation,
    )


def maximise_firth(source: Likelihood, members: Indices, max_iter: int) -> Maximum:
    """Maximise the log-likelihood + log det(information) / 2, for two classes."""
    skip, size = int(not source.centred), 1 + len(members)

    def at(theta: Matrix) -> tuple[float, float, Matrix]:
        loss = float(source.evaluate(members, theta[None]).losses[0])
        upper = cholesky(source.hessian(members, theta)[skip:, skip:])
        return loss - np.log(upper.diagonal()).sum() / source.total_weight, loss, upper

    theta = np.zeros((size, 1))
    objective, loss, upper = at(theta)
    pairs: list[tuple[Vector, Vector]] = []
    last = None
    for n_iter in range(1, max_iter + 2):
        checkpoint()
        chances = source.chances(members, theta)
        inverse = np.zeros((size, size - skip))
        inverse[skip:] = lapack.dtrtri(upper)[0] if size > skip else 0.0
        leverage = (
            chances[0]
            * chances[1]
            * source.operator.squared_scores(members, inverse)
            / source.total_weight
        )
        residual = source.share * (source.codes - chances[1] + leverage * (0.5 - chances[1]))
        gradient = source.operator.correlate(members, residual)[skip:]
        if last is not None and last[0] @ (last[1] - gradient) > 0:
            pairs = [*pairs[-10:], (last[0], last[1] - gradient)]
        step = np.zeros((size, 1))
        step[skip:, 0] = _solve(upper, gradient, pairs)
        decrement = float(step[skip:, 0] @ gradient)
        if decrement <= _CONVERGED or n_iter > max_iter:
            break
        for _ in range(60):
            trial = at(theta + step)
            if trial[0] <= objective + 1e-13 * (1 + abs(objective)):
                break
            step /= 2
        theta = theta + step
        (objective, loss, upper) = trial
        last = (step[skip:, 0], gradient)
    return Maximum(
        theta, loss, upper, decrement / 2, min(n_iter, max_iter), decrement <= _CONVERGED, None
    )
