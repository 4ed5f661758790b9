"""Stepwise selection."""

from typing import Any

from leastwise.core.rows import Rows
from leastwise.estimators.base import Regressor
from leastwise.estimators.searching import Scope
from leastwise.estimators.walking import Walking
from leastwise.solvers.selection.criteria import Criterion
from leastwise.solvers.selection.space import Rules, Space
from leastwise.solvers.selection.stepwise import LeastSquaresModel, Model


class Stepwise(Walking, Regressor):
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

    def __init__(
        self,
        direction: str = "forward",
        *,
        start: str | None = None,
        stop: str = "best",
        criterion: str = "auto",
        size: int | None = None,
        max_size: int | None = None,
        keep: Any = None,
        cv: Any = 5,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        self.direction = direction
        self.start = start
        self.stop = stop
        self.criterion = criterion
        self.size = size
        self.max_size = max_size
        self.keep = keep
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def _model(self, rows: Rows, rules: Rules, full: bool) -> tuple[Model, Scope, Criterion]:
        factorised = full or (self.criterion == "cp" and rows.n_columns < rows.total_weight)
        space = Space(rows, self.fit_intercept, factorised)
        scope = Scope.of(rows, rules, space.rank, self.criterion, self.size, self.max_size)
        return LeastSquaresModel(space, rules), scope, scope.criterion(space, rules.n_terms)
