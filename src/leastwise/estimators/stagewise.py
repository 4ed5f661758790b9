"""Forward stagewise regression."""

from dataclasses import replace
from typing import Any

from leastwise.core.errors import ConvergenceWarning, InputError, warn
from leastwise.core.path import ModelPath
from leastwise.core.rows import Rows
from leastwise.estimators.arguments import integer, number
from leastwise.estimators.base import Regressor
from leastwise.estimators.problem import Problem
from leastwise.estimators.searching import Searching
from leastwise.solvers.selection.space import Space
from leastwise.solvers.selection.stagewise import stagewise_path
from leastwise.tuning.scoring import squared_error


class Stagewise(Searching, Regressor):
    """Move, again and again, the coefficient of the column most correlated with the residual.

    Run to the end it is least squares, so stopping early is what shrinks it. It moves columns,
    not terms. `LeastAngle(method="stagewise")` gives the limit of small steps exactly.

    Parameters
    ----------
    step : None moves by the residual's simple regression coefficient on the column. A number is
        a fixed move, in units of y for one standard deviation of the column.
    max_steps : the most moves.
    cv : the folds that choose where to stop, as in `ElasticNetCV`; or None to take the last model.

    Attributes
    ----------
    coef_, intercept_, coef_names_, selected_, n_steps_, cv_results_
    path_ : `coef(k)` is the model after k moves.
    """

    def __init__(
        self,
        step: float | None = None,
        *,
        max_steps: int = 1000,
        cv: Any = 5,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        self.step = step
        self.max_steps = max_steps
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def _fit(self, problem: Problem) -> None:
        step = None if self.step is None else number("step", self.step, exclusive=True)
        max_steps = integer("max_steps", self.max_steps, 1)
        self.__dict__.pop("cv_results_", None)
        if self.cv is None and problem.cv_groups is not None and problem.folds is None:
            raise InputError("cv_groups needs folds. Set cv to a number, such as 5.")
        folds = None if self.cv is None else self._split(problem)

        def fit(rows: Rows) -> ModelPath:
            return stagewise_path(Space(rows, self.fit_intercept), step, max_steps)

        path = fit(folds.whole if folds else problem.rows)
        chosen = self._by_folds(path, folds, fit, squared_error) if folds else len(path) - 1
        left = path.facts["correlation"][chosen]
        if chosen == max_steps and left > (1e-2 if folds else 1e-6):
            warn(
                f"Stagewise was still improving at max_steps={max_steps}: a column has a "
                f"correlation of {left:.2g} with what is left of y. Raise max_steps, or step.",
                ConvergenceWarning,
            )
        self._keep(path, chosen)
        self.path_ = replace(path, terms=problem.terms)
        self.n_steps_ = chosen
