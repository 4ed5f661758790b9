"""Stepwise selection."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from leastwise.core.docstrings import documented
from leastwise.estimators.regressor import Regressor
from leastwise.estimators.search.base import Scope
from leastwise.estimators.search.stepwise_base import StepwiseBase
from leastwise.inputs.problem import Problem
from leastwise.solvers.selection.criteria import Criterion
from leastwise.solvers.selection.space import Rules, Space
from leastwise.solvers.selection.stepwise import LeastSquaresModel, Model


@documented
@dataclass(eq=False, repr=False)
class Stepwise(StepwiseBase, Regressor):
    """Add or drop, one at a time, the term that most improves a criterion of least squares.

    A factor moves whole, and an interaction enters only with its main effects. The search
    is greedy, so it can miss the best subset, which `BestSubset` finds. Ordinary p-values
    do not hold for the chosen model; use `stability`.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, criterion_, moves_, cv_results_
    path_ (stepwise)

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> lw.Stepwise(size=3).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    direction: str = "forward"
    _: KW_ONLY
    start: str | None = None
    stop: str = "best"
    criterion: str = "auto"
    size: int | None = None
    max_size: int | None = None
    keep: Any = None
    cv: Any = 5
    fit_intercept: bool = True
    n_jobs: int | None = None
    random_state: Any = 0
    progress: bool = False

    def _model(self, problem: Problem, rules: Rules, full: bool) -> tuple[Model, Scope, Criterion]:
        rows = problem.rows
        factorised = full or (self.criterion == "cp" and rows.n_columns < rows.total_weight)
        space = Space(rows, self.fit_intercept, factorised)
        scope = Scope.of(rows, rules, space.rank, self.criterion, self.size, self.max_size)
        return LeastSquaresModel(space, rules), scope, scope.criterion(space, rules.n_terms)
