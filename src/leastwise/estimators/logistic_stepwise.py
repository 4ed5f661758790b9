"""Stepwise selection for logistic regression."""

from typing import Any

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.rows import Rows
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.problem import Problem
from leastwise.estimators.searching import Scope
from leastwise.estimators.walking import Walking
from leastwise.solvers.logistic.likelihood import Likelihood
from leastwise.solvers.logistic.selection import LogisticModel
from leastwise.solvers.selection.criteria import Criterion
from leastwise.solvers.selection.space import Rules, Space
from leastwise.solvers.selection.stepwise import Model
from leastwise.tuning.class_scores import class_loss
from leastwise.tuning.curve import Loss


class LogisticStepwise(Walking, Classifier):
    """Add or drop, one at a time, the term that most improves a criterion of the logistic fit.

    The arguments and attributes are those of `Stepwise`, with the deviance in place of RSS and no
    "cp" or "adj_r2". Every candidate is refitted. A term that would separate the classes is never
    added, with a warning, and a search cannot start from a separated model.
    """

    _criteria = ("auto", "bic", "ebic", "aic", "cv")
    _loss_name = "deviance"

    def __init__(
        self,
        direction: str = "forward",
        *,
        start: str | None = None,
        stop: str = "first",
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

    def _loss(self) -> Loss:
        return class_loss(None, self.classes_)

    def _model(self, rows: Rows, rules: Rules, full: bool) -> tuple[Model, Scope, Criterion]:
        counts = rows.class_weights(len(self.classes_))
        if not counts.all():
            raise InputError(
                f"A training fold has no row of class {listing(self.classes_[counts == 0])}. Add "
                "rows of it, or choose by a criterion other than cv."
            )
        space = Space(rows, self.fit_intercept)
        source = Likelihood(rows, len(counts), self.fit_intercept, True)
        scope = Scope.of(rows, rules, space.rank, self.criterion, self.size, self.max_size)
        n_intercepts = self.fit_intercept * source.n_scores
        criterion = Criterion(
            scope.ranking, rows.total_weight, rules.n_terms, n_intercepts, gaussian=False
        )
        return LogisticModel(source, space, rules), scope, criterion

    def _review(self, problem: Problem, model: Any) -> None:
        if model.skipped:
            names = [problem.terms.names[term] for term in sorted(model.skipped)]
            warn(
                f"Adding {listing(names)} would separate the classes, so those moves were skipped. "
                "Such terms may be the strongest of all: LogisticLasso can use them."
            )
