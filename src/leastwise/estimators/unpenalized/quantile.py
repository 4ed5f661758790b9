"""Quantile regression, with its inference."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.errors import ConvergenceWarning, InputError, listing, warn
from leastwise.core.families import CheckLoss
from leastwise.core.families.check_loss import check_losses
from leastwise.core.options import option
from leastwise.core.types import Array, Table
from leastwise.estimators.base import Passes
from leastwise.estimators.regressor import Regressor
from leastwise.estimators.unpenalized.inferential import (
    Inferential,
    review_clusters,
    row_index,
    warn_of_dependence,
)
from leastwise.estimators.unpenalized.weighting import Weighting
from leastwise.inference.estimates import Estimates, geometry
from leastwise.inference.sparsity import densities, with_covariance
from leastwise.inputs.arguments import integer
from leastwise.inputs.problem import Problem
from leastwise.inputs.targets import known_target
from leastwise.results.result import FitResult, Inference
from leastwise.results.sections import Certificate, CheckLosses
from leastwise.solvers.quantile.fit import QuantileFit, QuantileSolver

_MANY_UNKNOWN = 0.05  # of the rows


@documented
@dataclass(eq=False, repr=False)
class Quantile(Inferential, Regressor):
    """Fit a quantile of the target, such as its median, with tests and intervals.

    It finds the exact minimum of the mean check loss::

        mean(q * max(residual, 0) + (1 - q) * max(-residual, 0))

    A wild target pulls no harder than any other on its side of the fit. Where several fits
    have the least loss, it gives one from their middle.

    Parameters
    ----------
    quantile : float or sequence of float
        The share of the targets that lie under the fit, between 0 and 1. Several are fitted
        one by one, and are kept in rising order.
    cov_type : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}
        "classical" is the "nid" of R's quantreg, which already lets the spread differ between
        rows. The others also hold where the quantile is not linear, and "cluster" and "HAC"
        allow for correlated rows.

    Attributes
    ----------
    coef_ : ndarray
        The coefficients. With several quantiles, it has a row for each.
    intercept_ : float or ndarray
        The intercept, or one for each quantile.
    coef_names_, n_features_in_, feature_names_in_
    check_loss_ : float or ndarray
        The mean check loss of the rows that were fitted.
    dual_gap_, rank_, n_iter_

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> model = lw.fit("progression ~ bmi", data, lw.Quantile(0.9))
    >>> model.coef_table()[["estimate", "std_error"]].round(1)
               estimate  std_error
    column
    Intercept     -54.6       29.8
    bmi            11.1        1.1
    """

    quantile: Any = 0.5
    _: KW_ONLY
    cov_type: str = "classical"
    lags: int | None = None
    weight_type: str = "auto"
    fit_intercept: bool = True
    max_iter: int = 200
    n_jobs: int | None = None

    @property
    def _passes(self) -> Passes:
        return "memory"

    @property
    def _family(self) -> CheckLoss:  # type: ignore[override]
        given = np.ravel(self.quantile)
        is_fit = given.dtype.kind == "f" and len(given) and ((given > 0) & (given < 1)).all()
        if not is_fit or len(set(given)) < len(given):
            raise InputError(
                f"{option('quantile').rstrip('=')} must be between 0 and 1, such as 0.5 for the "
                f"median, or several different such numbers. It is {self.quantile!r}."
            )
        return CheckLoss(tuple(sorted(given.tolist())))

    def _fit(self, problem: Problem) -> FitResult:
        family = self._family
        weighting = Weighting.of(problem, self.weight_type, self.cov_type, self.lags)
        if self.cov_type == "classical":  # that holds for sampling weights too
            weighting = weighting._replace(cov_type="classical")
        problem, rows = weighting.problem, weighting.problem.rows
        solver = QuantileSolver(rows, self.fit_intercept, integer("max_iter", self.max_iter, 1))
        fits = [solver.fit(quantile) for quantile in family.quantiles]
        models = [solver.in_original_units(each, problem.unit_free) for each in fits]
        estimates = [
            self._estimates(weighting, solver, quantile, fit, np.append(intercept, coef))
            for quantile, fit, (coef, intercept) in zip(family.quantiles, fits, models, strict=True)
        ]
        warn_of_dependence(problem, solver.factorization.unidentified, solver.rank)
        nulls = family.null_intercepts(rows) * self.fit_intercept
        batch = rows.batch
        null_losses = [
            np.average(check_losses(batch.y - batch.offset - null, q), weights=batch.weights)
            for null, q in zip(nulls, family.quantiles, strict=True)
        ]

        def each(values: Any) -> Any:
            found = np.array(list(values))
            return found if len(fits) > 1 else found[0] if found.ndim > 1 else found.item()

        names = [f"{q:g}" for q in family.quantiles] * (len(fits) > 1)
        correlations = solver.factorization.correlations
        result = FitResult.of(
            replace(problem, target_names=names),
            *map(each, zip(*models, strict=True)),
            certificate=Certificate(
                each(fit.gap for fit in fits), each(max(f.n_iter, 1) for f in fits), solver.rank
            ),
            check_losses=CheckLosses(each(fit.loss for fit in fits), np.array(null_losses)),
            assumptions=weighting.assumptions(),
            inference=Inference(estimates, weighting.size, rows.is_weighted, correlations),
        )
        # The logarithm of a quantile is the quantile of the logarithm, so nothing is smeared.
        return replace(result, family=family, smearing=1.0)

    def _estimates(
        self, weighting: Weighting, solver: QuantileSolver, quantile: float, fit: QuantileFit,
        values: Array,
    ) -> Estimates:  # fmt: skip
        problem, n = weighting.problem, weighting.size.n
        values = values[1 - self.fit_intercept :]
        found = Estimates(values, *geometry(solver.factorization), np.nan, max(n - solver.rank, 0))
        if not fit.converged:
            warn(
                f"The fit of the {quantile:g} quantile did not converge in max_iter="
                f"{self.max_iter}: its duality gap is {fit.gap:.3g}, so there are no tests. Raise "
                "max_iter.",
                ConvergenceWarning,
            )
        if problem.only_scored or not (fit.converged and 0 < solver.rank < n):
            return found
        density = densities(solver, quantile, fit, n)
        by_row = quantile, fit.signs, density, weighting.sandwich, weighting.repeats
        found = with_covariance(found, problem.rows, *by_row)
        review_clusters(weighting, replace(found, blind=None), [])
        names = np.array(["Intercept"] * self.fit_intercept + problem.terms.column_names)
        if (is_blind := found.is_blind_to(found.loading)).any():
            warn(
                f"At the {quantile:g} quantile, {listing(names[is_blind])} get no test. Their rows "
                "are too few, lie in one cluster, or have too many equal targets, to show how "
                "dense the target is there."
            )
        elif (share := np.mean(density == 0)) > _MANY_UNKNOWN:
            warn(
                f"At the {quantile:g} quantile, the target's density could not be measured for "
                f"{share:.0%} of the rows, as many targets tie or the rows are few. The standard "
                "errors are rough."
            )
        return found

    @documented
    def predict(
        self, X: Table, unknown_levels: str | None = None, *, offset: Any = None,
        original_scale: bool = False,
    ) -> Array:  # fmt: skip
        """Predict the quantile of the target.

        Parameters
        ----------
        original_scale : bool
            Whether a model of log(y) predicts the quantile of y itself.

        Returns
        -------
        ndarray
            A prediction for each row. With several quantiles it has a column for each, and each
            row is sorted, so that they never cross.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> lw.fit("progression ~ bmi", data, lw.Quantile([0.1, 0.9])).predict(data[:1]).round()
        array([[101., 301.]])
        """
        found = super().predict(X, unknown_levels, offset=offset, original_scale=original_scale)
        return np.sort(found, axis=1) if found.ndim > 1 else found

    @documented
    def score(self, X: Table, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Give the share of the check loss that the predictions save, as R² does for squares.

        Returns
        -------
        float
            It is 1 for perfect predictions, and 0 for always predicting the quantile of y. With
            several quantiles it is their mean.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data, lw.Quantile())
        >>> round(model.score(data, data["progression"]), 2)
        0.25
        """
        from sklearn.metrics import d2_pinball_score  # slow to import, and few fits are scored

        y, predictions = self._scored_target(X, y), self.predict(X, offset=offset)
        quantiles = self._result.family.settings["quantiles"]
        scores = [
            d2_pinball_score(y, each, sample_weight=sample_weight, alpha=quantile)
            for quantile, each in zip(quantiles, np.atleast_2d(predictions.T), strict=True)
        ]
        return float(np.mean(scores))

    def fit_statistics(self) -> pd.DataFrame:
        """Describe the whole fit, in a row for each quantile.

        Returns
        -------
        pandas.DataFrame
            It has `n`, `rank`, `df_resid`, the mean `check_loss`, the `null_check_loss` of no
            predictor, the share that is saved as `pseudo_r2`, and Wald's test of all the slopes as
            `f_statistic` and `f_p_value`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data, lw.Quantile())
        >>> model.fit_statistics()[["check_loss", "pseudo_r2"]].round(2)
           check_loss  pseudo_r2
        0       24.51       0.25
        """
        losses = self._result.check_losses
        assert losses is not None

        def build(estimates: Estimates, k: int) -> pd.DataFrame:
            loss, null = np.ravel(losses.check_loss)[k], losses.null_check_loss[k]
            test = estimates.overall_test()
            row = {
                "n": self._inference.size.n, "rank": self.rank_, "df_resid": estimates.df,
                "check_loss": loss, "null_check_loss": null,
                "pseudo_r2": 1 - loss / (null or np.nan),
                "f_statistic": test["statistic"], "f_p_value": test["p_value"],
            }  # fmt: skip
            return pd.DataFrame([row])

        return self._by_target(build)

    @documented
    def predict_interval(
        self, X: Table, level: float = 0.95, *, unknown_levels: str | None = None,
        offset: Any = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Predict, with a confidence interval for the quantile itself.

        For the range of a new row, fit two quantiles, such as 0.025 and 0.975.

        Returns
        -------
        pandas.DataFrame
            The `prediction` of each row, and its interval from `lower` to `upper`. With several
            quantiles, each has those three columns.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> lw.fit("progression ~ bmi", data, lw.Quantile()).predict_interval(data[:1]).round()
           prediction  lower  upper
        0       215.0  199.0  230.0
        """
        scores = self._scores(X, unknown_levels, offset)
        design = self._encode(X, unknown_levels)
        self._inference.size.check(self.rank_)
        margins = np.array(
            [e.quantile(level) * self._std_errors(e, design) for e in self._inference.estimates]
        )
        centres = np.atleast_2d(scores.T)
        ends = np.sort([centres, centres - margins, centres + margins], axis=1)
        ends[1:, :, np.isnan(margins).any(axis=0)] = np.nan
        columns = ["prediction", "lower", "upper"]
        tables = [pd.DataFrame(each, row_index(X), columns) for each in ends.transpose(1, 2, 0)]
        return pd.concat(tables, axis=1, keys=self._result.outputs) if tables[1:] else tables[0]

    @documented
    def diagnostics(
        self, X: Table, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> pd.DataFrame:
        """Give the fitted quantile and the residual of each row.

        Parameters
        ----------
        y (optional)
        sample_weight : array-like of shape (n_rows,)
            It does not change the answer.

        Returns
        -------
        pandas.DataFrame
            Each row's `fitted` value and its `residual`, for each quantile if there are several.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi", data, lw.Quantile(0.9))
        >>> round(float((model.diagnostics(data)["residual"] < 0).mean()), 1)
        0.9
        """
        X, y, offset = self._fitted_rows(X, y, offset)
        fitted = np.atleast_2d(self.predict(X, offset=offset).T)
        y = known_target(self._result.family, self._result.roles.target(X, y), fitted.shape[1])
        return self._by_target(
            lambda _, k: pd.DataFrame(
                {"fitted": fitted[k], "residual": y - fitted[k]}, row_index(X)
            )
        )
