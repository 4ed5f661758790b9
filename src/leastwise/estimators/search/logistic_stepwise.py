"""Stepwise selection for logistic regression."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, listing, warn
from leastwise.core.families import family_of_classes
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.search.base import Scope
from leastwise.estimators.search.stepwise_base import StepwiseBase
from leastwise.inputs.problem import Problem
from leastwise.solvers.likelihood.selection import LogisticModel
from leastwise.solvers.losses import make_loss
from leastwise.solvers.selection.criteria import Criterion
from leastwise.solvers.selection.space import Rules, Space
from leastwise.solvers.selection.stepwise import Model


@documented
@dataclass(eq=False, repr=False)
class LogisticStepwise(StepwiseBase, Classifier):
    """Add or drop, one at a time, the term that most improves a criterion of logistic regression.

    A factor moves whole, and an interaction enters only with its main effects. Every
    candidate is refitted. A term that would separate the classes is never added, with a
    warning, and a search cannot start from a separated model. Ordinary p-values do not hold
    for the chosen model; use `stability`.

    Parameters
    ----------
    criterion : {"auto", "bic", "ebic", "aic", "cv"}
        What chooses the size of the model. "auto" is BIC or, with more columns than half
        the rows, the extended BIC. "cv" repeats the search in each fold of `cv`.

    Attributes
    ----------
    classes_, coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, criterion_, moves_, cv_results_
    path_ (stepwise)

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:wine")
    >>> y = X.pop("cultivar")
    >>> lw.LogisticStepwise(size=2).fit(X, y).selected_
    ['alcohol', 'flavanoids']
    """

    _criteria = ("auto", "bic", "ebic", "aic", "cv")
    _loss_name = "deviance"
    _passes = "memory"

    direction: str = "forward"
    _: KW_ONLY
    start: str | None = None
    stop: str = "first"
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
        classes = np.asarray(problem.family.classes)
        counts = rows.class_weights(len(classes))
        if not counts.all():
            raise InputError(
                f"A training fold has no row of class {listing(classes[counts == 0])}. Add "
                "rows of it, or choose by a criterion other than cv."
            )
        space = Space(rows, self.fit_intercept)
        source = make_loss(rows, family_of_classes(classes, reference=True), self.fit_intercept)
        scope = Scope.of(rows, rules, space.rank, self.criterion, self.size, self.max_size)
        n_intercepts = self.fit_intercept * source.n_scores
        criterion = Criterion(
            scope.ranking, rows.total_weight, rules.n_terms, n_intercepts, gaussian=False
        )
        return LogisticModel(source.rows(), space, rules), scope, criterion

    def _review(self, problem: Problem, model: Any) -> None:
        if model.skipped:
            names = [problem.terms.names[term] for term in sorted(model.skipped)]
            warn(
                f"Adding {listing(names)} would separate the classes, so those moves were skipped. "
                "Such terms may be the strongest of all: LogisticLasso can use them."
            )
