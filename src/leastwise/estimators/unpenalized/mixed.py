"""Mixed models: coefficients that vary from group to group."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from sklearn.utils import Tags

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.families import Family, Gaussian, GeneralizedFamily
from leastwise.core.types import Indices, Matrix, Table, Vector
from leastwise.data.columns import frames
from leastwise.data.columns.arrays import as_weights
from leastwise.data.formulas.structure import Structure
from leastwise.estimators.base import Passes
from leastwise.estimators.generalized import Generalized
from leastwise.estimators.unpenalized.inferential import Inferential, row_index
from leastwise.estimators.unpenalized.random_terms import fit_random_terms
from leastwise.inference.estimates import quantile, table_of, test_result, with_intercept
from leastwise.inference.influence import least_squares_influence, mean_residuals
from leastwise.inputs.arguments import choice, generalized_family, integer
from leastwise.inputs.problem import Problem
from leastwise.inputs.targets import known_target
from leastwise.results.group_effects import RandomEffects
from leastwise.results.result import FitResult
from leastwise.results.sections import MixedLikelihood
from leastwise.solvers.mixed.fit import leverages
from leastwise.solvers.mixed.layout import RandomDesign

FAMILIES = "gaussian", "binomial", "poisson"
_NODES = 21  # of the quadrature over a new group's effect


@documented
@dataclass(eq=False, repr=False)
class Mixed(Inferential, Generalized):
    """Fit a model in which groups have their own coefficients, drawn from a normal distribution.

    The random terms come from a formula, such as "y ~ x + (1 + x | g)", for which `lw.fit` picks
    this estimator. The model is::

        link(mean) = offset + intercept + x @ coef + Σ_terms z @ effects[group]

    A quantity is fitted by REML, and has Satterthwaite's tests. The other families are fitted by
    Laplace's approximation, and have Wald's. The effects must not be correlated with x. If they may
    be, absorb them, as in "y ~ x | g". Given only X and y, it has no random term.

    Parameters
    ----------
    family : {"gaussian", "binomial", "poisson"}
        The distribution of the target. A binomial target is two classes, or proportions with their
        trials as weights.
    weight_type : {"auto", "precision", "frequency"}
        Whether a weight divides its row's variance, or counts its repeats. "auto" takes only the
        counts of a table for repeats.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    rank_, n_iter_
    criterion_gap_ : float
        By how much minus twice the log-likelihood may be above its minimum.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:wine")
    >>> model = lw.fit("alcohol ~ color_intensity + (1 | cultivar)", data)
    >>> model.coef_table()[["estimate", "std_error", "df"]].round(1)
                     estimate  std_error     df
    column
    Intercept            12.5        0.4    2.5
    color_intensity       0.1        0.0  175.8
    """

    family: str = "gaussian"
    _: KW_ONLY
    fit_intercept: bool = True
    weight_type: str = "auto"
    max_iter: int = 200
    n_jobs: int | None = None

    @property
    def _family(self) -> Family:  # type: ignore[override]
        name = choice("family", self.family, FAMILIES)
        return Gaussian() if name == "gaussian" else generalized_family(name)

    @property
    def _passes(self) -> Passes:
        return "memory"

    def _takes(self, structure: Structure) -> bool:
        return bool(structure.random)

    def _fit(self, problem: Problem) -> FitResult:
        kind = choice("weight_type", self.weight_type, ("auto", "precision", "frequency"))
        return fit_random_terms(
            problem, self.fit_intercept, kind, integer("max_iter", self.max_iter, 1)
        )

    @property
    def _sums(self) -> MixedLikelihood:
        return cast(MixedLikelihood, self._result.mixed_likelihood)

    @property
    def _random(self) -> tuple[RandomEffects, ...]:
        return cast(tuple[RandomEffects, ...], self._result.groups)

    def variance_components(self) -> pd.DataFrame:
        """Give how much each coefficient varies between groups, and how much is left in the rows.

        Returns
        -------
        pandas.DataFrame
            A row for each group and term, with its `variance` and `std_dev`. A column such as
            `corr(Intercept)` has the correlation with an earlier term of the same group.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:wine")
        >>> model = lw.fit("alcohol ~ color_intensity + (1 | cultivar)", data)
        >>> model.variance_components()["std_dev"].round(2).tolist()
        [0.61, 0.49]
        """
        rows = []
        for term in self._random:
            covariance = term.root @ term.root.T
            deviations = np.sqrt(covariance.diagonal())
            scales = np.where(deviations > 0, deviations, np.nan)
            correlations = np.clip(covariance / scales / scales[:, None], -1, 1)
            for k, name in enumerate(names := term.slopes.names):
                earlier = {f"corr({names[j]})": correlations[k, j] for j in range(k)}
                row = {"group": term.groups.name, "term": name, "variance": covariance[k, k]}
                rows.append(row | {"std_dev": deviations[k]} | earlier)
        if self._result.family.is_quadratic:
            variance = self._sums.residual_variance
            rows.append(
                {"group": "Residual", "term": "", "variance": variance, "std_dev": variance**0.5}
            )
        table = (
            pd.DataFrame(rows)
            if rows
            else pd.DataFrame(columns=["group", "term", "variance", "std_dev"])
        )
        return table.set_index(["group", "term"])

    @documented
    def random_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Give how far each group's coefficients are from the fixed ones.

        The errors take the fixed coefficients and the variances for known, as lme4's do.

        Returns
        -------
        pandas.DataFrame
            A row for each group, level and term, with `estimate`, `std_error`, `lower` and `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:wine")
        >>> model = lw.fit("alcohol ~ color_intensity + (1 | cultivar)", data)
        >>> model.random_effects()["estimate"].round(1).tolist()
        [0.7, -0.5, -0.1]
        """
        tables = []
        for term in self._random:
            errors = np.sqrt(np.einsum("gkk->gk", term.conditional))
            table = table_of(term.effects.ravel(), errors.ravel(), np.inf, level)
            keys: Any = [term.groups.name], term.groups.labels, term.slopes.names
            tables.append(
                table.set_axis(pd.MultiIndex.from_product(keys, names=["group", "level", "term"]))
            )
        if not tables:
            raise InputError(
                'The model has no random term. Fit a formula such as "y ~ x + (1 | g)".'
            )
        return pd.concat(tables).drop(columns=["statistic", "p_value"])

    def fit_statistics(self) -> pd.DataFrame:
        """Describe the whole fit in one row.

        For a quantity the likelihood is the restricted one, which compares only models that have
        the same fixed terms.

        Returns
        -------
        pandas.DataFrame
            It has `n`, `rank`, `log_likelihood`, `aic` and `bic`. A quantity also has `sigma`, and
            the shares of the variance that the fixed terms explain alone (`marginal_r2`) and with
            the random ones (`conditional_r2`).

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:wine")
        >>> model = lw.fit("alcohol ~ color_intensity + (1 | cultivar)", data)
        >>> model.fit_statistics()["sigma"].round(2).item()
        0.49
        """
        sums, n = self._sums, self._inference.size.n
        row = {"n": n, "rank": self.rank_}
        if self._result.family.is_quadratic:
            fixed, _, residual = sums.score_variances / (sums.score_variances.sum() or np.nan)
            row |= {
                "sigma": sums.residual_variance**0.5,
                "marginal_r2": fixed,
                "conditional_r2": 1 - residual,
            }
        count = self._n_parameters
        likelihood = sums.mixed_log_likelihood
        row |= {"log_likelihood": likelihood, "aic": 2 * count - 2 * likelihood}
        return pd.DataFrame([row | {"bic": np.log(n) * count - 2 * likelihood}])

    @property
    def _n_parameters(self) -> int:
        widths = (term.effects.shape[1] for term in self._random)
        return int(
            self.rank_ + sum(k * (k + 1) // 2 for k in widths) + self._result.family.is_quadratic
        )

    @documented
    def term_tests(self, sequential: bool = False) -> pd.DataFrame:
        """Test each whole fixed term, by Satterthwaite's F or else by Wald's method.

        Returns
        -------
        pandas.DataFrame
            A row for each term, with the `statistic`, its degrees of freedom and its `p_value`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:wine")
        >>> model = lw.fit("alcohol ~ color_intensity + (1 | cultivar)", data)
        >>> model.term_tests()["df_resid"].round().item()
        176.0
        """
        return super().term_tests(sequential).drop(columns="sum_squares", errors="ignore")

    @documented
    def test_against(self, smaller: "Mixed") -> pd.DataFrame:
        """Test whether this model fits better than a smaller mixed model.

        It is a likelihood-ratio test, whose p-value is up to twice too large where a variance is
        tested against 0. Restricted likelihoods do not compare fixed terms, so those of a quantity
        are tested by Satterthwaite's F, and the random terms must then be the same.

        Returns
        -------
        pandas.DataFrame
            One row, with the `statistic`, its degrees of freedom and its `p_value`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:wine")
        >>> model = lw.fit("alcohol ~ color_intensity + (1 | cultivar)", data)
        >>> model.test_against(lw.fit("alcohol ~ color_intensity", data, lw.Mixed()))["df"].item()
        1
        """
        if not isinstance(smaller, Mixed):
            raise InputError(
                "test_against needs another Mixed. For one with no random term, pass lw.Mixed() to "
                "lw.fit with a plain formula."
            )
        self._check_comparable(smaller)
        mine, theirs = self._sums, smaller._sums
        is_alike = self._result.family.name == smaller._result.family.name
        if not (is_alike and np.allclose(mine.target_sums, theirs.target_sums, 1e-9, 0)):
            raise InputError(
                "The models were fitted to different rows, targets, offsets or weights. Refit."
            )
        large, small = ({*each._parameters()} for each in (self, smaller))
        random, fewer = (
            {(frozenset(t.groups.columns), name) for t in each._random for name in t.slopes.names}
            for each in (self, smaller)
        )
        df = self._n_parameters - smaller._n_parameters
        if df <= 0 or not (small <= large and fewer <= random):
            raise InputError(
                "The other model is not nested in this one. Call larger.test_against(smaller)."
            )
        if small == large or not self._result.family.is_quadratic:
            gain = 2 * (mine.mixed_log_likelihood - theirs.mixed_log_likelihood)
            return pd.DataFrame([test_result(max(gain, 0.0), df, np.inf)])
        if df > self.rank_ - smaller.rank_:
            raise InputError(
                "The models differ in both fixed and random terms. Test one kind at a time."
            )
        extra = np.eye(len(large))[~self._parameters().isin(small)]
        return pd.DataFrame([self._inference.estimates[0].test(extra, np.zeros(len(extra)))])

    def _coordinates(self, X: Table, unknown_levels: str | None = None) -> Matrix:
        design = with_intercept(self._encode(X, unknown_levels), self._result.fit_intercept)
        return np.asarray(design @ self._inference.estimates[0].loading)

    def _random_rows(self, X: Table) -> list[tuple[Indices, Matrix]]:
        """Give, for each term, each row's group and its slopes."""
        found = []
        for term in self._random:
            frame = term.read(frames.require_frame(X), self._result.roles.columns)
            found.append((term.groups.find(frame), term.slopes.of(frame)))
        return found

    @property
    def _interval_needs_weights(self) -> bool:
        are_precisions = self._inference.weighted and self._assumptions.weight_type == "precision"
        return are_precisions and not self._result.family.has_trials

    @documented
    def predict_interval(
        self, X: Table, level: float = 0.95, *, sample_weight: Any = None,
        unknown_levels: str | None = None, offset: Any = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Predict, with intervals for the mean and for a new observation.

        A row of a new group gets the mean of a typical group, whose effects are 0. Its interval for
        an observation also allows for how much groups differ. With several random terms, the
        intervals of known groups ignore what the terms' errors share, and are a little wide.

        Parameters
        ----------
        sample_weight : array-like of shape (n_rows,)
            The weight of each new row. For the binomial family it is the number of trials;
            without it, the second interval is for the probability in that row's own group.

        Returns
        -------
        pandas.DataFrame
            For each row, the `prediction`, the interval for the mean from `mean_lower` to
            `mean_upper`, and the interval for a new observation from `lower` to `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:wine")
        >>> model = lw.fit("alcohol ~ color_intensity + (1 | cultivar)", data)
        >>> model.predict_interval(data[:1])[["lower", "upper"]].round(1)
           lower  upper
        0   12.8   14.7
        """
        family = self._result.family
        (estimates,) = self._inference.estimates
        scores = self._scores(X, unknown_levels, offset)
        coordinates = self._coordinates(X, unknown_levels)
        df = np.broadcast_to(estimates.df_along(coordinates), len(scores))
        of_mean, of_new = np.zeros((2, len(scores)))
        for term, (places, slopes) in zip(self._random, self._random_rows(X), strict=True):
            known = slopes * (places >= 0)[:, None]
            coordinates -= np.einsum("ik,ikj->ij", known, term.shifts[places])
            of_mean += np.einsum("ik,ikj,ij->i", known, term.conditional[places], known)
            of_new += np.sum(((slopes - known) @ term.root) ** 2, axis=1)
        of_mean += np.sum(coordinates**2, axis=1)
        sides = np.array([[-1.0], [1.0]]) * quantile(np.where(of_new > 0, df, estimates.df), level)
        near = family.inverse_link(scores + sides * np.sqrt(of_mean))
        weights = as_weights(sample_weight, len(scores))
        if weights is None and self._interval_needs_weights:
            weights = self._new_weights(X, None, len(scores))
        precisions = np.ones(len(scores)) if weights is None else np.nan_to_num(weights, nan=1.0)
        noise = self._sums.residual_variance / precisions if family.is_quadratic else 0.0
        far = family.inverse_link(scores + sides * np.sqrt(of_mean + of_new + noise))
        if isinstance(family, GeneralizedFamily) and (weights is not None or not family.has_trials):
            far = _event_interval(family, scores, np.sqrt(of_mean + of_new), precisions, level)
            far = np.array([np.minimum(far[0], near[0]), np.maximum(far[1], near[1])])
        columns = ["prediction", "mean_lower", "mean_upper", "lower", "upper"]
        return pd.DataFrame(
            np.vstack([family.inverse_link(scores), near, far]).T, row_index(X), columns
        )

    @documented
    def diagnostics(
        self, X: Table, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> pd.DataFrame:
        """Give the residuals, leverage and Cook's distance of each row that was fitted.

        The fitted values have the groups' effects, and leverage takes the variances for known.

        Parameters
        ----------
        X (fitted)
        y (optional)

        Returns
        -------
        pandas.DataFrame
            It has `fitted`, `residual`, the `standardized` residual, `leverage` and
            `cooks_distance`. Counts and proportions also have `pearson` and `deviance` residuals.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:wine")
        >>> model = lw.fit("alcohol ~ color_intensity + (1 | cultivar)", data)
        >>> round(float(model.diagnostics(data)["leverage"].sum()), 1)
        4.0
        """
        X, y, sample_weight, offset = self._fitted_rows(X, y, sample_weight, offset)
        result, sums = self._result, self._sums
        family = result.family
        scores = self._scores(X, None, offset)
        target = known_target(family, result.roles.target(X, y), len(scores))
        weights = self._fitted_weights(X, sample_weight, len(scores))
        deviance = weights @ family.deviance(target, scores[:, None])[:, 0]
        self._check_same_rows(
            weights, bool(np.isclose(deviance, sums.conditional_deviance, 1e-5, 1e-9))
        )
        columns = {"fitted": scores, "residual": target - scores}
        information: Vector = np.ones(len(scores))
        pearson = columns["residual"]
        if isinstance(family, GeneralizedFamily):
            columns = mean_residuals(family, target, scores, weights)
            information, pearson = family.information(scores), family.pearson(target, scores)
        used = weights > 0
        terms = [
            RandomDesign(places[used], slopes[used]) for places, slopes in self._random_rows(X)
        ]
        roots = [term.root / sums.residual_variance**0.5 for term in self._random]
        precisions = 1.0 * used if self._assumptions.weight_type == "frequency" else weights
        leverage = precisions * information
        leverage[used] *= leverages(
            terms, roots, self._coordinates(X)[used], (weights * information)[used]
        )
        scaled = pearson * np.sqrt(precisions / sums.residual_variance)
        influence = least_squares_influence(
            scaled, leverage, self.rank_, self._inference.size.n - self.rank_
        )
        del influence["studentized"]
        return pd.DataFrame(columns | influence, index=row_index(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags


def _event_interval(
    family: GeneralizedFamily, scores: Vector, errors: Vector, weights: Vector, level: float
) -> Matrix:
    """Give the ends for counts or proportions whose scores are normal."""
    nodes, shares = hermegauss(_NODES)
    means = family.inverse_link(scores[:, None] + errors[:, None] * nodes)
    mean = means @ shares / shares.sum()
    deviations = np.sqrt((means - mean[:, None]) ** 2 @ shares / shares.sum())
    with np.errstate(all="ignore"):
        ends = np.array(
            [
                family.quantiles((1 + side * level) / 2, mean, deviations, weights, 1.0)
                for side in (-1, 1)
            ]
        )
    return np.where(np.isneginf(scores), 0.0, ends)
