"""The tables and tests that the unpenalised models share."""

from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, listing, warn
from leastwise.core.rows import Rows
from leastwise.core.types import EPSILON, AnyMatrix, Array, Indices, Mask, Matrix, Table, Vector
from leastwise.data.columns.arrays import as_weights
from leastwise.data.columns.frames import as_frame
from leastwise.estimators.base import LinearModel, Passes
from leastwise.estimators.unpenalized.weighting import Weighting
from leastwise.inference.estimates import Estimates, table_of, with_intercept
from leastwise.inference.hypotheses import parse_hypothesis
from leastwise.inputs.problem import Problem
from leastwise.results.result import Inference
from leastwise.results.sections import Assumptions

_FEW_CLUSTERS = 30


class Inferential(LinearModel):
    """An unpenalised model, whose coefficients have standard errors."""

    _needs_terms = False

    @documented
    def fit(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        clusters: Any = None,
        offset: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        clusters : array-like of shape (n_rows,) or (n_rows, n_ways)
            A label for each row, or several. With `cov_type="cluster"`, errors may be correlated
            within a label. With "HAC", the last is the period, and one before it is the unit.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:diabetes")
        >>> y = X.pop("progression")
        >>> model = lw.LinearRegression(cov_type="cluster").fit(X[["bmi"]], y, clusters=X["age"])
        >>> model.coef_table()["std_error"].round(2).to_dict()
        {'Intercept': 17.05, 'bmi': 0.68}
        """
        return self._learn(X, y, sample_weight=sample_weight, clusters=clusters, offset=offset)

    @property
    def _passes(self) -> Passes:
        return super()._passes if self.cov_type == "classical" else "several"

    @property
    def _assumptions(self) -> Assumptions:
        return cast(Assumptions, self._result.assumptions)

    @property
    def _inference(self) -> Inference:
        inference = self._result.inference
        assert inference is not None
        return inference

    def _scores(
        self, X: Table, unknown_levels: str | None, offset: Any = None, only_needed: bool = False
    ) -> Array:
        result = self._result
        reviewed, how = result.for_scoring(X, unknown_levels, True)
        design = result.encoded(reviewed, type(self).__name__, how)
        scores = result.scores(design)
        if len(self._inference.estimates[0].nulls) and result.absorption is None:
            blank = np.isnan(scores).reshape(len(scores), -1).any(axis=1)
            self._notice_undetermined(design, row_index(reviewed), blank)
        return result.with_groups(result.with_offset(scores, reviewed, offset), X, unknown_levels)

    @property
    def _interval_needs_weights(self) -> bool:
        """Whether a new row's interval depends on a weight of its own."""
        return False

    def _notice_undetermined(self, design: AnyMatrix, labels: pd.Index | None, blank: Any) -> None:
        def determined(X: AnyMatrix, _: slice) -> Mask:
            return self._inference.estimates[0].determined(self._combinations(X))

        n = design.shape[0]
        settled = np.concatenate(Rows(design, np.zeros(n)).map_blocks(determined))
        loose = np.flatnonzero(~settled & ~blank)
        if len(loose):
            warn(
                f"The data does not determine {len(loose):,} of these {n:,} predictions (first at "
                f"row {loose[0] if labels is None else labels[loose[0]]}). Those rows break a "
                "dependence among the columns that held in training, so their values are "
                "arbitrary. Remove the redundant terms, or use a penalty."
            )

    def _fitted_rows(self, X: Table, *by_row: Any) -> tuple[Any, ...]:
        return self._result.roles.complete_rows(self._result.encoder, X, *by_row)

    def _combinations(self, X: AnyMatrix) -> AnyMatrix:
        """Give what each row's score is, as a combination of the leading parameters."""
        return with_intercept(X, self._result.fit_intercept)

    def _intercept_names(self, classes: Any) -> list[str]:
        """Name the parameters that come before a score's coefficients."""
        return ["Intercept"] * self._fit_intercept

    @property
    def _leading(self) -> list[str]:
        result = self._result
        if result.has_own_intercept:
            return ["Intercept"] * result.fit_intercept
        return self._intercept_names(result.classes)

    def _parameters(self) -> pd.Index:
        return pd.Index(self._leading + self.coef_names_, name="column")

    def _owners(self) -> Indices:
        return np.concatenate([np.full(len(self._leading), -1), self._result.terms.owners])

    def _by_target(self, build: Callable[[Estimates, int], pd.DataFrame]) -> pd.DataFrame:
        """Build a table for the target, or stack one for each of several."""
        self._inference.size.check(self.rank_)
        tables = [build(estimates, k) for k, estimates in enumerate(self._inference.estimates)]
        if len(tables) == 1:
            return tables[0]
        return pd.concat(tables, keys=self._result.outputs)

    @documented
    def coef_table(self, level: float = 0.95) -> pd.DataFrame:
        """Give each coefficient with its standard error, its test against 0 and its interval.

        A coefficient that is not identified has NaN for all but its estimate. One that effects
        absorb has no estimate either.

        Returns
        -------
        pandas.DataFrame
            A row for each coefficient, with `estimate`, `std_error`, `statistic`, `p_value`,
            `lower` and `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> model.coef_table()[["estimate", "lower", "upper"]].round(2)
                   estimate   lower   upper
        column
        Intercept   -203.62 -247.32 -159.93
        bmi            8.52    7.13    9.90
        bp             1.38    0.94    1.83
        """
        table = self._by_target(lambda estimates, _: estimates.table(self._parameters(), level))
        if absorption := self._result.absorption:
            table.loc[absorption.absorbed_columns, "estimate"] = np.nan
        return table

    def covariance(self) -> pd.DataFrame:
        """Give the estimated covariance of the coefficients, of the kind that `cov_type` names.

        Returns
        -------
        pandas.DataFrame
            A square table, with a row and a column for each coefficient.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> model.covariance().round(2)
        column     Intercept   bmi    bp
        column
        Intercept     494.34 -7.16 -3.14
        bmi            -7.16  0.50 -0.06
        bp             -3.14 -0.06  0.05
        """
        return self._by_target(
            lambda estimates, _: pd.DataFrame(
                estimates.covariance(), self._parameters(), self._parameters()
            )
        )

    @documented
    def test(self, hypothesis: Any, level: float = 0.95) -> pd.DataFrame:
        """Test linear equations in the coefficients jointly, by Wald's method.

        Parameters
        ----------
        hypothesis : str, dict, array or tuple
            Equations as text, such as "a = 0, b + 2 * c = 1", or a dict from names to values. A
            pair (A, c) stands for A @ estimates = c, where A has a column for each row of
            `coef_table()`. With A alone, c is 0.

        Returns
        -------
        pandas.DataFrame
            One row, with the `statistic`, its degrees of freedom and its `p_value`. A single
            equation also gets the `estimate` of its left side, with `std_error`, `lower` and
            `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> model.test("bmi = 5 * bp")["p_value"].round(2).item()
        0.3
        """
        names = [":".join(map(str, p)) if isinstance(p, tuple) else p for p in self._parameters()]
        equations = parse_hypothesis(hypothesis, names)

        def build(estimates: Estimates, _: int) -> pd.DataFrame:
            table = pd.DataFrame([estimates.test(*equations)])
            A = equations[0]
            if len(A) > 1:
                return table
            single = table_of(
                A @ estimates.values,
                estimates.std_errors(A),
                estimates.df_along(A @ estimates.loading),
                level,
            )
            return table.join(single[["estimate", "std_error", "lower", "upper"]])

        return self._by_target(build)

    @documented
    def term_tests(self, sequential: bool = False) -> pd.DataFrame:
        """Test each whole term, such as a factor or a spline, by F.

        Returns
        -------
        pandas.DataFrame
            A row for each term, with `sum_squares`, `statistic`, `df`, `df_resid` and
            `p_value`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> model.term_tests()["statistic"].round(1).to_dict()
        {'bmi': 146.2, 'bp': 37.8}
        """
        return self._by_target(
            lambda estimates, _: estimates.term_tests(
                self._result.terms, self._owners(), sequential
            )
        )

    def variance_inflation(self) -> "pd.Series[float]":
        """Give the factor by which the other terms inflate the variance of each term.

        For a term of several columns it is the generalised factor, a ratio of determinants.

        Returns
        -------
        pandas.Series
            The factor for each term. It is 1 for a term that is uncorrelated with the others.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> model.variance_inflation().round(2).to_dict()
        {'bmi': 1.19, 'bp': 1.19}
        """
        values = self._inference.estimates[0].inflation(self._owners())
        return pd.Series(values, pd.Index(self._result.terms.names, name="term"), name="inflation")

    def _std_errors(
        self, estimates: Estimates, design: AnyMatrix, slopes: Matrix | None = None
    ) -> Vector:
        """Give the standard error of each row's score, or of a combination of its scores."""

        def errors(X: AnyMatrix, at: slice) -> Vector:
            X = self._combinations(X)
            if slopes is not None:
                parts = [sp.diags_array(slope) @ X for slope in slopes[at].T]
                X = sp.hstack(parts, format="csr") if sp.issparse(X) else np.hstack(parts)
            return estimates.std_errors(X)

        return np.concatenate(Rows(design, np.zeros(design.shape[0])).map_blocks(errors))

    def _fitted_weights(self, X: Table, sample_weight: Any, n_rows: int) -> Vector:
        """Give the weights with which rows were fitted, for their diagnostics."""
        frame = as_frame(X)
        if (
            sample_weight is None
            and frame is not None
            and self._result.roles.weights in frame.columns
        ):
            sample_weight = frame[self._result.roles.weights]
        if sample_weight is None and self._inference.weighted:
            raise InputError("The model was fitted with weights. Pass them as sample_weight.")
        weights = as_weights(sample_weight, n_rows)
        return np.ones(n_rows) if weights is None else self._assumptions.weight_factor * weights

    def _score_rounding(self, design: AnyMatrix) -> Matrix:
        """Bound the rounding error of each row's scores, which cancellation can make large."""
        sizes = abs(design) @ np.abs(np.atleast_2d(self._result.coef)).T + np.abs(
            self._result.intercept
        )
        return np.asarray(16 * EPSILON * sizes)

    def _check_same_rows(self, weights: Vector, same_loss: bool) -> None:
        if np.count_nonzero(weights) != self._result.n_rows or not same_loss:
            raise InputError(
                f"Diagnostics describe the {self._result.n_rows:,} rows that were fitted, and "
                f"these {len(weights):,} are not they. Pass those rows, or use predict_interval "
                "for new ones."
            )

    def _check_comparable(self, smaller: Any) -> None:
        check_is_fitted(self)
        if type(smaller) is not type(self):
            raise InputError(f"test_against needs another fitted {type(self).__name__}.")
        check_is_fitted(smaller)
        if self._result.first_stage or smaller._result.first_stage:
            raise InputError(
                "Two-stage fits do not compare by their residuals. Use test() or term_tests()."
            )
        if self._assumptions.cov_type != "classical":
            raise InputError(
                "Comparing two fits assumes the classical covariance. With robust errors or "
                "sampling weights, use test() or term_tests() on the larger model."
            )

    def _check_nested(self, smaller: "Inferential", same_target: bool, fits_worse: bool) -> None:
        if self._inference.size != smaller._inference.size or not same_target:
            raise InputError(
                "The models were fitted to different rows, targets, offsets or weights. Refit."
            )
        if smaller.rank_ >= self.rank_:
            raise InputError("The other model is not smaller. Call larger.test_against(smaller).")
        extra = set(smaller._result.encoder.sources) - set(self._result.encoder.sources)
        if extra and self._result.encoder.variables:
            raise InputError(f"The models are not nested: only the smaller uses {min(extra)!r}.")
        roles, other = self._result.roles, smaller._result.roles
        for grouping in other.structure.absorbed:
            if not any({*grouping} <= {*each} for each in roles.structure.absorbed):
                raise InputError(
                    f"The models are not nested: only the smaller absorbs {':'.join(grouping)!r}."
                )
        modelled = other.offset and set(other.offset_sources) <= set(self._result.encoder.sources)
        fits = (
            each._result.class_likelihood
            or each._result.mean_likelihood
            or each._result.partial_sums
            for each in (self, smaller)
        )
        sums = [(fit and fit.offset_sums) or [0.0] for fit in fits]
        named_alike = (roles.offset and roles.offset.name) == (other.offset and other.offset.name)
        if not (modelled or (named_alike and np.allclose(sums[0], sums[1], 1e-9, 0))):
            raise InputError("The models are not nested: their offsets differ. Give both the same.")
        if not fits_worse:
            raise InputError("The models are not nested: the smaller one fits better.")
        shared = np.isin(
            smaller.coef_names_, self.coef_names_ if self._result.encoder.variables else []
        )
        mine, theirs = (np.abs(each._inference.correlations) for each in (self, smaller))
        if len(mine) and len(theirs):
            shared |= np.abs(theirs[:, None] - mine).min(axis=1) < 1e-9
        missing = [*np.array(smaller.coef_names_)[~shared]]
        if missing or smaller._result.has_constant > self._result.has_constant:
            warn(
                f"The smaller model's {listing(missing or ['Intercept'])} could not be found in "
                "the larger. The test holds only if that is a linear combination of its columns."
            )


def row_index(X: Table) -> pd.Index | None:
    """Give the labels of X's rows, if it has any."""
    return X.index if isinstance(X, pd.DataFrame) else None


def review_clusters(weighting: Weighting, estimates: Estimates, intercepts: list[str]) -> None:
    """Warn of few clusters, and of columns that are 0 outside one."""
    problem, counts = weighting.problem, estimates.cluster_counts
    if counts and min(counts) < _FEW_CLUSTERS:
        ways = problem.cluster_names[-len(counts) :]
        where = f"{ways[counts.index(min(counts))]!r} has" if ways else "There are"
        unit = "clusters" if weighting.lags is None else "periods"
        warn(
            f"{where} only {min(counts)} {unit}. With fewer than {_FEW_CLUSTERS}, these standard "
            "errors tend to be too small, and the tests too sure."
        )
    names = [] if estimates.blind is None else intercepts + problem.terms.column_names
    if names:
        nested = estimates.is_blind_to(estimates.loading[: len(names)])
        warn(
            f"{listing(np.array(names)[nested])} rest on the rows of a single cluster, so "
            "cluster-robust errors cannot be estimated for them, and their tests are withheld. "
            "The other tests hold."
        )


def warn_of_dependence(problem: Problem, unidentified: Any, rank: int) -> None:
    if len(unidentified):
        names = np.array(problem.terms.column_names)[unidentified]
        warn(
            f"The design has rank {rank:,}, because these columns are constant or linear "
            f"combinations of one another: {listing(names)}. Their coefficients are not "
            "identified, so they get the solution of least length and no test. Remove the "
            "redundant columns, or use a penalty."
        )
