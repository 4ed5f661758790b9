"""Ridge regression, at one penalty or tuned."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.path import CoefPath, dense_path, join, models_at, with_facts
from leastwise.core.source import DataSource
from leastwise.core.types import Matrix, Vector
from leastwise.estimators.base import Passes
from leastwise.estimators.regressor import Regressor
from leastwise.estimators.tuned import Tuned, choose_alpha, kept
from leastwise.inference.weights import SampleSize
from leastwise.inputs.arguments import (
    alpha_grid,
    choice,
    integer,
    number,
    numbers,
    penalty_factors,
)
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult, by_target
from leastwise.results.sections import (
    Certificate,
    Hyperparameters,
)
from leastwise.solvers.ridge import IterativeRidge, RidgeSettings, by_cholesky
from leastwise.solvers.spectrum import Spectrum, decompose
from leastwise.tuning.curve import CrossValidation, Curve, cross_validate
from leastwise.tuning.folds import Folds
from leastwise.tuning.scoring import held_out_loss, prediction_loss

_SOLVERS = "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"


@documented
@dataclass(eq=False, repr=False)
class Ridge(Regressor):
    """Fit least squares with the ridge penalty, which shrinks every coefficient.

    It minimises::

        RSS + alpha * Σ v_j * b_j²

    RSS is the weighted sum of squared residuals, b is `coef_`, and v is `penalty_factor`.
    It is solved directly or, for a sparse X of over 300 rows and columns, by conjugate
    gradients. Ridge keeps every column; to drop some, use `Lasso`. To choose alpha, use
    `RidgeCV`.

    Parameters
    ----------
    alpha : float or array-like
        The strength of the penalty, or one for each target. With 0 the fit is least
        squares.
    df : float
        In place of `alpha`, the effective degrees of freedom wanted. They are the sum of d²
        / (d² + alpha) over the singular values d.
    max_norm : float
        In place of `alpha`, minimise RSS subject to this bound on the root of Σ v_j * b_j².
    solver : str
        Accepted as in scikit-learn. It does not change the solver or the answer.
    tol : float
        The relative residual at which conjugate gradients stop. Values over 1e-6 count as
        1e-6.
    max_iter : int
        The largest number of conjugate-gradient steps, where X is too large for a direct
        solution to take over.
    random_state (unused)

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    alpha_, dual_gap_, n_iter_
    df_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> round(lw.Ridge(df=5, standardize=True).fit(X, y).alpha_)
    253
    """

    _several_targets = True

    alpha: Any = 1.0
    _: KW_ONLY
    df: float | None = None
    max_norm: float | None = None
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    n_jobs: int | None = None
    solver: str = "auto"
    tol: float = 1e-06
    max_iter: int | None = None
    random_state: Any = 0

    def _fit(self, problem: Problem) -> FitResult:
        if self.df is not None and self.max_norm is not None:
            raise InputError("df and max_norm each set alpha. Give only one of them.")
        choice("solver", self.solver, _SOLVERS)
        settings = RidgeSettings(
            self.fit_intercept,
            self.standardize,
            penalty_factors(self.penalty_factor, problem.terms),
            number("tol", self.tol),
            integer("max_iter", self.max_iter or 0) or None,
        )
        rows = problem.rows
        facts = ("alpha", "df", "dual_gap")
        alphas = numbers("alpha", self.alpha)
        paths = []
        if len(alphas) not in (1, sum(rows.target_shape)):
            raise InputError(f"alpha has {len(alphas)} values. Give one, or one for each target.")
        for k, single in enumerate(rows.targets()):
            path = self._solve_target(single, settings, alphas[k % len(alphas)])
            paths.append(replace(path, facts={name: path.facts[name] for name in facts}))
        fits = join(paths)
        return FitResult.of_targets(
            problem,
            fits,
            certificate=Certificate(by_target(fits, "dual_gap"), n_iter=1),
            hyperparameters=Hyperparameters(by_target(fits, "alpha"), df=by_target(fits, "df")),
        )

    def _solve_target(self, rows: DataSource, settings: RidgeSettings, alpha: float) -> CoefPath:
        path = None
        if self.df is None and self.max_norm is None and alpha > 0:
            if settings.suits_iteration(rows):
                path = IterativeRidge(rows, settings).path(np.array([alpha]))
            path = path or by_cholesky(rows, settings, alpha)
        if path is not None:
            return path
        spectrum = decompose(rows, self.fit_intercept, self.standardize, settings.penalty_weights)
        path = spectrum.path(np.array([self._alpha(spectrum, alpha)]))
        return with_facts(path, dual_gap=spectrum.gaps(path))

    def _alpha(self, spectrum: Spectrum, given: float) -> float:
        if self.max_norm is not None:
            return _where_falls_to(spectrum.norm, number("max_norm", self.max_norm), spectrum)
        if self.df is None:
            return given
        most, least = spectrum.df(np.array([0.0, np.inf]))
        wanted = number("df", self.df, least, round(most))
        return _where_falls_to(lambda alpha: spectrum.df(np.array([alpha]))[0], wanted, spectrum)


class _Tuned(NamedTuple):
    spectrum: Spectrum | None
    path: CoefPath
    curve: Curve
    runs: CrossValidation | None


def _where_falls_to(value: Callable[[float], float], level: float, spectrum: Spectrum) -> float:
    """Give the least alpha at which a falling function is at most `level`."""
    from scipy.optimize import brentq

    if value(0.0) <= level:
        return 0.0
    low, high = np.log(spectrum.total_weight * spectrum.d[[-1, 0]] ** 2) + np.array([-40, 80])
    if value(np.exp(high)) > level or value(np.inf) >= level:
        return np.inf
    return float(np.exp(brentq(lambda log: value(np.exp(log)) - level, low, high, xtol=1e-14)))


@documented
@dataclass(eq=False, repr=False)
class RidgeCV(Tuned, Regressor):
    """Fit ridge regression, with its penalty chosen by leave-one-out or by folds.

    At each alpha it minimises::

        RSS + alpha * Σ v_j * b_j²

    RSS is the weighted sum of squared residuals, b is `coef_`, and v is `penalty_factor`.
    Several targets share one alpha. It warns if the best alpha is at an end of the grid and
    the held-out loss is still falling there.

    Parameters
    ----------
    alphas : array-like or int
        The alphas to try, or their number. A number gives values at equal ratios, from the
        largest eigenvalue of X'X divided by `eps` down to the smallest times `eps`. For a
        sparse X of over 300 rows and columns that is tuned on folds, the mean eigenvalue
        replaces the smallest.
    eps : float
        How far the alphas reach past the eigenvalues, where `alphas` is a number.
    cv : None, "gcv", int, splitter or iterable
        None is exact leave-one-out, and "gcv" is generalised cross-validation. Both hold
        the scales of the columns at their values on all rows. Otherwise give a number of
        folds, a scikit-learn splitter, or pairs of training and held-out positions.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    alpha_, dual_gap_, alphas_, alpha_min_, cv_results_, path_
    alpha_1se_ : float
        The largest alpha whose held-out loss is within one standard error of the smallest.
        It is NaN for GCV, and for leave-one-out with a `scoring`, which have no standard
        error.
    df_
    best_score_ : float
        The smallest held-out loss, with its sign reversed as in scikit-learn.

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> lw.RidgeCV([0.01, 1, 100, 10000], standardize=True).fit(X, y).alpha_
    1.0
    """

    _several_targets = True

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    eps: float = 0.001
    cv: Any = None
    scoring: Any = None
    rule: str = "min"
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    n_jobs: int | None = None
    random_state: Any = 0
    progress: bool = False

    @property
    def _splitter(self) -> Any:
        return None if isinstance(self.cv, str) else self.cv

    @property
    def _passes(self) -> Passes:
        return "several" if self.cv is None else "one"

    def _fit(self, problem: Problem) -> FitResult:
        rule = choice("rule", self.rule, ("min", "1se"))
        penalty_weights = penalty_factors(self.penalty_factor, problem.terms)

        settings = RidgeSettings(self.fit_intercept, self.standardize, penalty_weights)

        def spectrum_of(rows: DataSource) -> Spectrum:
            return decompose(rows, self.fit_intercept, self.standardize, penalty_weights)

        def iterated(folds: Folds) -> _Tuned | None:
            solver = IterativeRidge(folds.whole, settings)
            counted = self.alphas is None or np.ndim(self.alphas) == 0
            grid = self._grid(solver.eigenvalues() if counted else np.ones(1), folds.whole)
            if not grid.all() or (path := solver.path(grid)) is None:
                return None

            def fit(train: DataSource) -> CoefPath:
                found = IterativeRidge(train, settings).path(grid, with_df=False)
                return found or spectrum_of(train).path(grid)

            runs = cross_validate(
                fit, folds, held_out_loss(self.scoring, problem.family), self.progress
            )
            return _Tuned(None, path, runs.curve, kept(runs))

        def tune(rows: DataSource) -> _Tuned:
            """Tune for one target. The grid depends only on X, so targets share it."""
            folds = self._folds(replace(problem, rows=rows))
            if folds and settings.suits_iteration(folds.whole) and (found := iterated(folds)):
                return found
            spectrum = spectrum_of(folds.whole if folds else rows)
            squares = spectrum.total_weight * spectrum.d**2 if len(spectrum.d) else np.ones(1)
            grid = self._grid(squares, rows)
            path = spectrum.path(grid)
            if folds is None:
                return _Tuned(spectrum, path, self._formula_curve(rows, spectrum, grid, rule), None)
            loss = held_out_loss(self.scoring, problem.family)
            runs = cross_validate(
                lambda train: spectrum_of(train).path(grid), folds, loss, self.progress
            )
            return _Tuned(spectrum, path, runs.curve, kept(runs))

        spectra, paths, curves, runs = zip(*map(tune, problem.rows.targets()), strict=True)
        curve = Curve(np.mean([each.losses for each in curves], axis=0), curves[0].weights)
        path = _side_by_side(paths)
        chosen, tuning = choose_alpha(path, curve, rule, False)
        tuning = replace(tuning, best_score=-float(np.nanmin(curve.mean)), runs=runs[0])
        if self._splitter is None and len(curve.weights) == 1:
            table = tuning.cv_results.assign(std_error=np.nan)
            tuning = replace(tuning, alpha_1se=np.nan, cv_results=table)
        fits = [models_at(each, np.array([chosen])) for each in paths]
        gaps = (s.gaps(fit) if s else fit.dual_gaps for s, fit in zip(spectra, fits, strict=True))
        return FitResult.of_targets(
            problem,
            join([replace(fit, facts={}) for fit in fits]),
            path=path,
            certificate=Certificate(float(sum(each[0] for each in gaps))),
            hyperparameters=Hyperparameters(
                float(path.alphas[chosen]), df=float(fits[0].facts["df"][0])
            ),
            tuning=tuning,
        )

    def _grid(self, squares: Vector, rows: DataSource) -> Vector:
        eps = number("eps", self.eps, 0.0, 1.0, exclusive=True)
        ratio = eps**2 * max(squares[-1] / squares[0], 1e-8)
        return alpha_grid(self.alphas, ratio, squares[0] / eps, rows)

    def _formula_curve(
        self, rows: DataSource, spectrum: Spectrum, grid: Vector, rule: str
    ) -> Curve:
        if self.cv is not None:
            choice("cv", self.cv, ("gcv",))
            if self.scoring is not None or rule != "min":
                raise InputError('GCV has no scoring and no rule="1se". Use cv=None, or folds.')
            SampleSize.of(rows).check(1)
            return Curve(spectrum.gcv(grid)[:, None], np.ones(1))
        if len(rows) < 2:
            raise InputError("Leave-one-out needs at least 2 rows, and there is 1 sample.")
        if self.scoring is None:

            def powers(errors: Matrix, share: Vector) -> Matrix:
                return np.array([share @ errors**2, share @ (errors * errors) ** 2])

            mean, fourth = rows.map_reduce(
                lambda piece: np.sum(spectrum.leave_one_out(piece, grid, powers), axis=0)
            )
            return Curve.of_summary(
                mean, np.sqrt(np.maximum(fourth - mean**2, 0.0) / (len(rows) - 1))
            )
        batch = rows.batch
        errors = np.vstack(spectrum.leave_one_out(batch, grid, lambda errors, _: errors))
        if rule != "min":
            raise InputError('With a scoring, rule="1se" needs folds. Set cv to a number.')
        losses = [prediction_loss(self.scoring, batch, batch.y - error) for error in errors.T]
        return Curve(np.array(losses)[:, None], np.ones(1))


def _side_by_side(paths: Sequence[CoefPath]) -> CoefPath:
    """Give the targets' paths as one, whose models have a row for each target."""
    if len(paths) == 1:
        return paths[0]
    values = np.stack([path.values for path in paths], axis=1)
    intercepts = np.column_stack([path.intercepts for path in paths])
    rss = np.sum([path.facts["rss"] for path in paths], axis=0)
    return dense_path(values, intercepts, **(paths[0].facts | {"rss": rss}))
