"""Estimates with their covariance: tables, intervals, and tests of hypotheses and of terms."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy import linalg, special

from leastwise.core.errors import InputError
from leastwise.core.terms import Terms
from leastwise.core.types import AnyMatrix, Array, Indices, Mask, Matrix, Vector
from leastwise.solvers.factorization import Factorization, invert_upper


@dataclass(frozen=True)
class Estimates:
    """Parameters that are linear in uncorrelated coordinates.

    `loading` takes the coordinates to the parameters. Its rows `kept`, which begin with the
    intercepts, are upper triangular, and the others are 0. The coordinates have the covariance
    `cov_sqrt @ cov_sqrt.T`, or `cov_sqrt ** 2` times the identity. Adding a row of `nulls` to the
    parameters changes no fitted value.
    """

    values: Vector
    loading: Matrix
    kept: Indices
    n_intercepts: int
    nulls: Matrix
    cov_sqrt: Matrix | float
    df: float
    """Of the t and F distributions. Infinity gives the normal and chi-squared."""
    blind: Matrix | None = None
    """Orthonormal directions (columns) among the coordinates, along which `cov_sqrt` is
    not valid.
    """
    cluster_counts: tuple[int, ...] = ()
    """Of each column of clusters, or of the periods, that the covariance rests on."""
    covariance_moves: Array | None = None
    """How the coordinates' covariance, the identity, moves for one standard error of each of some
    independent variances. If it is known, `df` gives way to Satterthwaite's.
    """

    @classmethod
    def untestable(cls, values: Vector, nulls: Matrix, df: float) -> "Estimates":
        """Give estimates with no covariance. `nulls` is then a random sample of its kind."""
        return cls(values, np.empty((len(values), 0)), np.empty(0, np.intp), 0, nulls, np.nan, df)

    def _cov_sqrt(self, coordinates: Matrix) -> Matrix:
        cov_sqrt: Matrix = np.dot(coordinates, self.cov_sqrt)
        cov_sqrt[self.is_blind_to(coordinates)] = np.nan
        return cov_sqrt

    def is_blind_to(self, coordinates: Matrix) -> Mask:
        """Say which directions (rows) have a part whose variance is not known."""
        if self.blind is None:
            return np.zeros(len(coordinates), np.bool_)
        parts = np.linalg.norm(coordinates @ self.blind, axis=1)
        return np.asarray(parts > 1e-4 * np.linalg.norm(coordinates, axis=1))

    @property
    def identified(self) -> Mask:
        return np.asarray(~self.nulls.any(axis=0) & self.loading.any(axis=1))

    def determined(self, combinations: AnyMatrix) -> Mask:
        """Say which combinations (rows) of the leading parameters the data determines."""
        nulls = self.nulls[:, : combinations.shape[1]].T
        size = abs(combinations) @ np.abs(nulls)
        return np.asarray((np.abs(combinations @ nulls) <= 1e-5 * size).all(axis=1))

    def estimable(self, combinations: AnyMatrix) -> Mask:
        return self.determined(combinations) & (len(self.kept) > 0)

    def covariance(self) -> Matrix:
        root = self._cov_sqrt(self.loading)
        return np.where(np.outer(self.identified, self.identified), root @ root.T, np.nan)

    def std_errors(self, combinations: AnyMatrix) -> Vector:
        """Give the standard error of each combination (row), or NaN if it is not estimable."""
        if self.blind is None:
            errors = np.linalg.norm(combinations @ self._cov_sqrt(self.loading), axis=1)
        else:
            errors = np.linalg.norm(self._cov_sqrt(combinations @ self.loading), axis=1)
        return np.where(self.estimable(combinations), errors, np.nan)

    def quantile(self, level: float) -> float:
        """Give the number of standard errors on each side of an interval."""
        return float(quantile(self.df, level))

    def df_along(self, coordinates: Matrix) -> Any:
        """Give the degrees of freedom of some directions (rows), or one number for them all."""
        if self.covariance_moves is None:
            return self.df
        changes = np.sum(coordinates @ self.covariance_moves * coordinates, axis=2)
        with np.errstate(invalid="ignore"):
            return 2 * np.sum(coordinates**2, axis=1) ** 2 / np.sum(changes**2, axis=0)

    def _joint_df(self, basis: Matrix) -> float:
        """Give those of the F whose mean is that of the directions' squared t."""
        if self.covariance_moves is None or not basis.size:
            return self.df
        each = self.df_along(basis.T)
        if each.min() <= 2:
            return float(each.min())
        mean = np.mean(each / (each - 2))
        return float(2 * mean / (mean - 1))

    def table(self, index: pd.Index, level: float) -> pd.DataFrame:
        errors = np.where(
            self.identified, np.linalg.norm(self._cov_sqrt(self.loading), axis=1), np.nan
        )
        df = self.df_along(self.loading)
        table = table_of(self.values, errors, df, level).set_axis(index)
        return table if self.covariance_moves is None else table.assign(df=df + 0 * errors)

    def _wald(self, basis: Matrix, distance: Vector) -> dict[str, float]:
        """Test that the coordinates are 0 along orthonormal directions (columns)."""
        df, square = basis.shape[1], np.nan
        if df and np.isfinite(self.cov_sqrt).all() and not self.is_blind_to(basis.T).any():
            U, d, _ = np.linalg.svd(self._cov_sqrt(basis.T), full_matrices=False)
            if d[-1] > 1e-7 * d[0]:  # else, as with too few clusters, the covariance is singular
                square = np.sum((distance @ U / d) ** 2)
            elif d[0] == 0 and distance.any():
                square = np.inf
        return test_result(square, df, self._joint_df(basis))

    def test(self, combinations: Matrix, constants: Vector) -> dict[str, float]:
        """Test that `combinations @ parameters == constants`."""
        if not self.estimable(combinations).all():
            raise InputError(
                "The hypothesis involves coefficients that are not identified, so it cannot be "
                "tested. Remove the dependent columns."
            )
        directions = combinations @ self.loading
        distance = combinations @ self.values - constants
        lengths = np.linalg.norm(directions, axis=1)
        lengths[lengths == 0] = 1.0
        U, d, Vt = np.linalg.svd(directions / lengths[:, None], full_matrices=False)
        rank = np.count_nonzero(d > 1e-13)
        distance = distance / lengths
        left = distance - U[:, :rank] @ (distance @ U[:, :rank])
        size = (np.abs(combinations) @ np.abs(self.values) + np.abs(constants)) / lengths
        if rank == 0 or np.linalg.norm(left) > 1e-10 * np.linalg.norm(size):
            raise InputError("The hypothesis is empty or contradicts itself. Check its equations.")
        return self._wald(Vt[:rank].T, distance @ U[:, :rank] / d[:rank])

    def overall_test(self) -> dict[str, float]:
        """Test that every coefficient but the intercepts is 0."""
        basis = np.eye(len(self.kept))[:, self.n_intercepts :]
        return self._wald(basis, self.design() @ self.values @ basis)

    def design(self) -> Matrix:
        """Give each parameter's centred column of the design, in the coordinates."""
        skip = self.n_intercepts
        kept = self.kept[self.n_intercepts :]
        design = np.zeros((len(self.kept), len(self.values)))
        design[skip:, kept] = invert_upper(self.loading[kept, skip:])
        others = np.setdiff1d(np.arange(len(self.values)), self.kept)
        if len(self.nulls) and len(kept):
            design[:, others] = -design[:, kept] @ self.nulls[:, kept].T @ self.nulls[:, others]
        return design

    def term_tests(self, terms: Terms, owners: Indices, sequential: bool) -> pd.DataFrame:
        """Test each term after those before it, or after all that do not contain it.

        `owners` gives each parameter's term, and -1 for an intercept.
        """
        design = self.design()
        coordinates = design @ self.values
        lengths = np.linalg.norm(design, axis=0)
        design /= np.where(lengths > 0, lengths, 1.0)
        floor = 1e-10 if len(self.nulls) else 0.0
        rows = []
        before = np.empty((len(design), 0))
        identified = self.identified
        needs = terms.margins()
        for t in range(len(terms)):
            mine = owners == t
            containing = [u for u in range(len(terms)) if t in needs[u]]
            if sequential:
                basis = _new_directions(design[:, mine], before, floor)
                before = np.hstack([before, basis])
            elif identified[mine].all() and not containing:
                basis = np.linalg.svd(self.loading[mine].T, full_matrices=False)[0]
            else:
                others = design[:, (owners >= 0) & ~np.isin(owners, [t, *containing])]
                basis = _new_directions(
                    design[:, mine], _new_directions(others, before, floor), floor
                )
            distance = coordinates @ basis
            rows.append({"sum_squares": distance @ distance, **self._wald(basis, distance)})
        return pd.DataFrame(rows, index=pd.Index(terms.names, name="term"))

    def inflation(self, owners: Indices) -> Vector:
        """Give each term's generalised variance inflation (Fox and Monette, 1992)."""
        design = self.design()
        inflation = []
        identified = self.identified
        for t in range(owners.max() + 1):
            mine = owners == t
            if not identified[mine].all():
                inflation.append(np.inf)
                continue
            volumes = [linalg.svdvals(A) for A in (design[:, mine], self.loading[mine])]
            inflation.append(np.exp(2 * np.log(volumes).sum()))
        return np.array(inflation)

    def condition_number(self) -> float:
        """Give that of the design with its columns centred and scaled to one length."""
        if len(self.kept) < len(self.values):
            return np.inf
        design = self.design()[self.n_intercepts :, self.n_intercepts :]
        return (
            float(np.linalg.cond(design / np.linalg.norm(design, axis=0))) if design.size else 1.0
        )


def quantile(df: Any, level: float) -> Any:
    """Give the number of standard errors on each side of an interval."""
    if not 0 < level < 1:
        raise InputError(f"level must be strictly between 0 and 1, such as 0.95, not {level}.")
    tail = (1 + level) / 2
    return special.ndtri(tail) if np.all(df == np.inf) else special.stdtrit(df, tail)


def table_of(values: Vector, errors: Vector, df: Any, level: float) -> pd.DataFrame:
    """Give the tests against 0 and the intervals of some estimates."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = values / errors
    tail = -np.abs(statistic)
    margin = quantile(df, level) * errors
    probability = special.ndtr(tail) if np.all(df == np.inf) else special.stdtr(df, tail)
    columns = {
        "estimate": values,
        "std_error": errors,
        "statistic": statistic,
        "p_value": 2 * probability,
        "lower": values - margin,
        "upper": values + margin,
    }
    return pd.DataFrame(columns)


def _new_directions(columns: Matrix, known: Matrix, floor: float) -> Matrix:
    """Give an orthonormal basis of what unit columns add to an orthonormal one."""
    for _ in range(2):
        columns = columns - known @ (known.T @ columns)
    U, d, _ = np.linalg.svd(columns, full_matrices=False)
    basis: Matrix = U[:, d > floor]
    return basis


def test_result(square: float, df: int, df_resid: float) -> dict[str, float]:
    """Give the F test of a chi-squared-like statistic, or the chi-squared test at infinite df."""
    if df_resid == np.inf:
        return {"statistic": square, "df": df, "p_value": float(special.chdtrc(df, square))}
    statistic = square / df if df else np.nan
    p_value = float(special.fdtrc(df, df_resid, statistic))
    return {"statistic": statistic, "df": df, "df_resid": df_resid, "p_value": p_value}


class Geometry(NamedTuple):
    """The fields of `Estimates` that depend only on the design."""

    loading: Matrix
    kept: Indices
    n_intercepts: int
    nulls: Matrix


def geometry(factorization: Factorization) -> Geometry:
    skip = int(factorization.fit_intercept)
    p = factorization.n_columns
    d = len(factorization.dependent)
    loading = np.zeros((skip + p, skip + len(factorization.kept)))
    nulls = np.zeros((d, skip + p))
    loading[skip:, skip:] = factorization.whitening
    nulls[:, skip + factorization.kept] = -factorization.original_mix.T
    nulls[np.arange(d), skip + factorization.dependent] = 1.0
    if skip:
        loading[0] = np.append(1.0, -factorization.mean @ loading[1:, 1:])
        drift = nulls[:, 1:] @ factorization.mean
        size = np.abs(nulls[:, 1:]) @ np.hypot(factorization.mean, factorization.scale)
        nulls[:, 0] = np.where(np.abs(drift) > 1e-6 * size, -drift, 0.0)
    kept = np.concatenate([np.arange(skip), skip + factorization.kept])
    return Geometry(loading / np.sqrt(factorization.total_weight), kept, skip, nulls)


def with_intercept(X: AnyMatrix, fit_intercept: bool) -> AnyMatrix:
    """Put a column of ones before X, if the model has an intercept."""
    if not fit_intercept:
        return X
    ones = np.ones((X.shape[0], 1))
    return (
        sp.hstack([sp.csr_array(ones), X], format="csr") if sp.issparse(X) else np.hstack([ones, X])
    )
