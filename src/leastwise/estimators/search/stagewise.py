"""Forward stagewise regression."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from leastwise.core.docstrings import documented
from leastwise.core.errors import ConvergenceWarning, warn
from leastwise.core.path import CoefPath
from leastwise.core.source import DataSource
from leastwise.estimators.regressor import Regressor
from leastwise.estimators.search.base import choose_by_folds
from leastwise.estimators.tuned import Tuned
from leastwise.inputs.arguments import integer, number
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult
from leastwise.results.sections import Hyperparameters
from leastwise.solvers.losses import make_loss
from leastwise.solvers.selection.stagewise import stagewise_path


@documented
@dataclass(eq=False, repr=False)
class Stagewise(Tuned, Regressor):
    """Fit by many small moves, each of the column that is most correlated with the residual.

    Run to the end it is least squares, so stopping early is what shrinks it. It moves
    single columns, and not whole terms. `LeastAngle(method="stagewise")` gives the limit of
    small steps exactly.

    Parameters
    ----------
    step : float
        A fixed move, in units of y for one standard deviation of the column. By default the
        move is the residual's simple regression coefficient on the column.
    max_steps : int
        The largest number of moves.
    cv : int, splitter, iterable or None
        The folds that choose where to stop: a number, a scikit-learn splitter, or pairs of
        training and held-out positions. None takes the last model.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, cv_results_
    n_steps_ : int
        The number of moves in the chosen model.
    path_ : ModelPath
        Model k is the model after k moves.

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> lw.Stagewise(step=1.0, max_steps=200).fit(X, y).path_.coef(3).round(2)
    array([0.  , 0.  , 0.68, 0.  , 0.  , 0.  , 0.  , 0.  , 0.  , 0.  ])
    """

    step: float | None = None
    _: KW_ONLY
    max_steps: int = 1000
    cv: Any = 5
    fit_intercept: bool = True
    n_jobs: int | None = None
    random_state: Any = 0
    progress: bool = False

    _selects = True

    @property
    def _splitter(self) -> Any:
        return self.cv

    def _fit(self, problem: Problem) -> FitResult:
        step = None if self.step is None else number("step", self.step, exclusive=True)
        max_steps = integer("max_steps", self.max_steps, 1)
        folds = self._folds(problem)

        def fit(rows: DataSource) -> CoefPath:
            loss = make_loss(rows, problem.family, self._fit_intercept)
            return stagewise_path(loss, rows.total_weight, step, max_steps)

        path = fit(folds.whole if folds else problem.rows)
        chosen, tuning = len(path) - 1, None
        if folds:
            chosen, tuning = choose_by_folds(problem, path, folds, fit, self.progress)
        left = path.facts["correlation"][chosen]
        if chosen == max_steps and left > (1e-2 if folds else 1e-6):
            warn(
                f"Stagewise was still improving at max_steps={max_steps}: a column has a "
                f"correlation of {left:.2g} with what is left of y. Raise max_steps, or step.",
                ConvergenceWarning,
            )
        stop = Hyperparameters(n_steps=chosen)
        return FitResult.on_path(problem, path, chosen, hyperparameters=stop, tuning=tuning)
