"""Stepwise selection."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from leastwise.estimators.base import Regressor
from leastwise.estimators.problem import Problem
from leastwise.estimators.search.base import Scope
from leastwise.estimators.search.stepwise_base import StepwiseBase
from leastwise.solvers.selection.criteria import Criterion
from leastwise.solvers.selection.space import Rules, Space
from leastwise.solvers.selection.stepwise import LeastSquaresModel, Model


@dataclass(eq=False, repr=False)
class Stepwise(StepwiseBase, Regressor):
    """Add or drop, one at a time, the term that most improves a criterion of the least-squares fit.

    It is greedy, so it can miss the best subset: `BestSubset` cannot. Ordinary p-values do not
    hold for the chosen model.

    Parameters
    ----------
    direction : "forward", "backward" or "both".
    start : "null" or "full". Only "both" has the choice, and its default is "null".
    stop : "best" walks the whole path and takes its best model. "first" stops when no move
        helps, as "both" always does.
    criterion, size, max_size, keep, cv : as in `BestSubset`.

    Attributes
    ----------
    coef_, intercept_, coef_names_, selected_, criterion_
    moves_ : a row for the start and for each move.
    path_ : `coef(k)` is the model with k terms or, for "both", the model after k moves.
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
    random_state: Any = None
    progress: bool = False

    def _model(self, problem: Problem, rules: Rules, full: bool) -> tuple[Model, Scope, Criterion]:
        rows = problem.rows
        factorised = full or (self.criterion == "cp" and rows.n_columns < rows.total_weight)
        space = Space(rows, self.fit_intercept, factorised)
        scope = Scope.of(rows, rules, space.rank, self.criterion, self.size, self.max_size)
        return LeastSquaresModel(space, rules), scope, scope.criterion(space, rules.n_terms)
