"""What the estimators of generalised linear models share."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, collecting
from leastwise.core.families import Family, GeneralizedFamily, NegativeBinomial, Poisson
from leastwise.core.path import CoefPath
from leastwise.core.rows import Rows
from leastwise.core.source import MemorySource
from leastwise.core.threads import using
from leastwise.core.types import Table
from leastwise.data.columns.arrays import as_weights
from leastwise.estimators.regressor import Regressor
from leastwise.inputs.arguments import MAX_ITER, generalized_family, net_settings
from leastwise.inputs.problem import Problem
from leastwise.inputs.targets import check_target, known_target
from leastwise.results.result import FitResult
from leastwise.solvers.likelihood.dispersion import dispersion_at, fit_negative_binomial
from leastwise.solvers.penalized import make_solver

_ROWS_PER_COLUMN, _MOST_COLUMNS = 5, 2000  # for an unpenalised fit to give the dispersion


class Generalized(Regressor):
    """A model of a target's mean through a link. It has `family`, `link` and `power`."""

    _fixes_dispersion: ClassVar[bool] = True
    """Whether the negative binomial's dispersion is estimated before the fit, and then held."""

    @property
    def _family(self) -> GeneralizedFamily:  # type: ignore[override]
        return generalized_family(self.family, self.link, self.power)

    def _solve(self, problem: Problem) -> Self:
        family = self._family
        # A comparison is scored by one family, and its models may have others.
        if problem.family.arguments != family.arguments:
            problem = replace(problem, family=family)
            problem.rows.map_reduce(lambda rows: check_target(family, rows.y, "y"), _either)
        with using(self.n_jobs):
            require_events(problem)
            return super()._solve(with_dispersion(problem) if self._fixes_dispersion else problem)

    def _attributes(self, result: FitResult) -> dict[str, Any]:
        estimated = {f"{name}_": value for name, value in result.family.estimated.items()}
        return super()._attributes(result) | estimated

    def _ratios(self, name: str, links: tuple[str, ...], level: float) -> pd.DataFrame:
        if (link := self._result.family.link) not in links:
            other = {
                "logit": "odds_ratios()",
                "probit": "effects(data)",
                "identity": "coef_table()",
            }.get(link, "rate_ratios()")
            raise InputError(f"A model with the {link} link has no {name}s. Use {other}.")
        table = self.coef_table(level).filter(["estimate", "lower", "upper"])
        with np.errstate(over="ignore"):
            return table.apply(np.exp).rename(columns={"estimate": name})

    @documented
    def rate_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Give the factor on the mean for one more unit of each column.

        It needs the log link, or the complementary log-log link, under which they are hazard
        ratios.

        Returns
        -------
        pandas.DataFrame
            The `rate_ratio` of each coefficient. An unpenalised model adds `lower` and `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data, lw.GLM("gamma"))
        >>> model.rate_ratios().round(3)[1:]
                rate_ratio  lower  upper
        column
        bmi          1.055  1.045  1.066
        bp           1.009  1.006  1.012
        """
        return self._ratios("rate_ratio", ("log", "cloglog"), level)

    @documented
    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Give the factor on the odds for one more unit of each column.

        It needs the binomial family with the logit link.

        Returns
        -------
        pandas.DataFrame
            The `odds_ratio` of each coefficient. An unpenalised model adds `lower` and `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> dose, died, treated = [[0], [1], [2]], [0.1, 0.4, 0.8], [20, 20, 20]
        >>> lw.GLM("binomial").fit(dose, died, treated).odds_ratios().round(2)
                   odds_ratio  lower  upper
        column
        Intercept        0.11   0.03   0.37
        x0               6.00   2.45  14.68
        """
        return self._ratios("odds_ratio", ("logit",), level)

    @documented
    def score(self, X: Table, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Give the share of the deviance that the model explains.

        Returns
        -------
        float
            One minus the deviance over that of the best model with only an intercept and the
            offset.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data, lw.GLM("gamma"))
        >>> round(model.score(data, data["progression"]), 2)
        0.34
        """
        result = self._result
        scores = self._scores(X, None, offset)
        family, n = result.family, len(scores)
        offsets = None if result.roles.offset is None else result.roles.offsets(X, offset, n)
        target = known_target(family, self._scored_target(X, y), n)
        weights = as_weights(sample_weight, n)
        rows = Rows(np.empty((n, 0)), target, weights, offset=offsets)
        null = family.null_intercepts(MemorySource(rows))[0] + rows.offset
        both = family.deviance(rows.y, np.column_stack([scores[rows.index], null]))
        deviance, total = rows.weights @ both
        return float(1 - deviance / total) if total > 0 else 0.0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


def _either(first: None, second: None) -> None:
    """Merge the results of a check, which has none."""


def require_events(problem: Problem) -> None:
    """Refuse a target that is always at one end of its range, as it has no finite model."""
    if problem.family.kind != "glm":
        return
    if (mean := float(problem.rows.target_moments().mean[0])) in problem.family.target_range:
        raise InputError(
            f"The target is {'1' if mean else 'zero'} in every row "
            f"(n_samples={len(problem.rows)}), so no model has a maximum. Add other rows."
        )


def with_dispersion(problem: Problem) -> Problem:
    """Estimate a negative binomial's dispersion, if it has none yet, for all later fits to share.

    It is that of the unpenalised fit or, where the columns are too many for one, of a lasso.
    """
    family, rows = problem.family, problem.rows
    if not family.fits_dispersion or family.dispersion is not None:
        return problem
    with collecting():  # nobody is given these fits
        if rows.n_columns <= min(rows.total_weight / _ROWS_PER_COLUMN, _MOST_COLUMNS):
            found: Family = fit_negative_binomial(rows, True, 200, True).likelihood.family
        else:
            found = _by_lasso(problem)
    return replace(problem, family=found)


def _by_lasso(problem: Problem) -> NegativeBinomial:
    """Give the family at the means of the Poisson lasso that has the least BIC under it."""
    rows, n = problem.rows, problem.rows.total_weight
    found: list[tuple[float, NegativeBinomial]] = []
    settings = net_settings(problem.terms, standardize=True, tol=1e-6, max_iter=MAX_ITER)
    solver = make_solver(rows, Poisson(), True, settings)

    def likelihood(family: NegativeBinomial, model: CoefPath) -> float:
        def of_batch(batch: Rows) -> float:
            scores = batch.predictions(model)[:, 0]
            return family.likelihood_sum(np.rint(batch.y), scores, batch.weights)

        return float(rows.map_reduce(of_batch))

    for alpha in (solver.alpha_max or 1.0) * np.geomspace(1, 0.01, 15):
        model = solver.solve(np.array([alpha]))
        if found and len(model.support) > n / _ROWS_PER_COLUMN:
            break
        family = NegativeBinomial(dispersion_at(rows, model))
        found.append((len(model.support) * np.log(n) - 2 * likelihood(family, model), family))
    return min(found, key=lambda each: each[0])[1]
