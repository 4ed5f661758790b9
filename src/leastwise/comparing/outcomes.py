"""What one fit of a method gives: its scores on a held-out fold, and from those its `Entry`."""

from typing import NamedTuple

import numpy as np

from leastwise.comparing.codings import Codings
from leastwise.comparing.nested_folds import NestedFolds
from leastwise.comparing.recommendation import Entry
from leastwise.core.families import Family, Hazards
from leastwise.core.path import CoefPath, dense_path
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource, MemorySource
from leastwise.core.types import Array, Matrix, Vector
from leastwise.estimators.base import LinearModel
from leastwise.tuning.class_scores import class_scores
from leastwise.tuning.scoring import concordances, mean_deviance


class Outcome(NamedTuple):
    """One fit of a method: on all rows its model, and on a training set its held-out scores."""

    model: LinearModel | None
    scores: dict[str, float]
    notices: list[Warning]
    predictions: Array | None = None
    """The linear scores of the held-out rows, unless they are streamed."""
    fit: tuple[DataSource, CoefPath] | None = None
    """If they are, those rows and the model that predicts them."""


def as_path(model: LinearModel) -> CoefPath:
    coef = np.atleast_2d(model._result.coef)
    intercept = np.ravel(model._result.intercept)
    return (
        dense_path(coef, intercept) if len(coef) == 1 else dense_path(coef[None], intercept[None])
    )


def of_path(
    codings: Codings, tested: int, family: Family, path: CoefPath, every_level: bool,
    notices: list[Warning],
) -> Outcome:  # fmt: skip
    test = codings.test_rows(tested)
    path = codings.for_test(tested)(path, every_level)
    if test.in_memory:
        return _of_predictions(test, test.batch.predictions(path)[:, 0], family, notices)
    return Outcome(None, _scores(family, test, path), notices, fit=(test, path))


def of_model(
    test: DataSource, model: LinearModel, family: Family, notices: list[Warning]
) -> Outcome:
    result = model._result

    def scores_of(batch: Rows) -> Matrix:
        scores = result.scores(batch.matrix()).reshape(len(batch), -1)
        if result.grades is not None and family.n_scores > 1:
            return result.log_probabilities(scores)
        return result.family.inverse_link(scores) if family.is_quadratic else scores

    if not test.in_memory:
        fit = test.with_columns(scores_of), _identity(family.n_scores)
        return Outcome(None, _scores(family, *fit), notices, fit=fit)
    scores = scores_of(test.batch) + test.batch.offset[:, None]
    return _of_predictions(test, scores[:, 0] if family.n_scores == 1 else scores, family, notices)


def _identity(n_scores: int) -> CoefPath:
    """Give the model whose scores are its columns."""
    if n_scores == 1:
        return dense_path(np.ones((1, 1)), np.zeros(1))
    return dense_path(np.eye(n_scores)[None], np.zeros((1, n_scores)))


def _of_predictions(
    test: DataSource, scores: Array, family: Family, notices: list[Warning]
) -> Outcome:
    """Judge the linear scores that a model gives to rows in memory."""
    batch, m = test.batch, family.n_scores
    if family.classes is None:
        loss = batch.weights @ family.deviance(batch.y, scores[:, None])[:, 0] / batch.total_weight
        found = {"loss": float(loss), "separated": False}
        if isinstance(family, Hazards):
            (found["concordance"],) = concordances(family, batch.y, scores[:, None])
        return Outcome(None, found, notices, scores)
    rows = MemorySource(Rows(scores.reshape(len(test), m), batch.y, batch.weights))
    return Outcome(None, _scores(family, rows, _identity(m)), notices, scores)


def _scores(family: Family, test: DataSource, path: CoefPath) -> dict[str, float]:
    deviance = float(mean_deviance(family, test, path, exact=True)[0])
    if family.classes is None:
        return {"loss": deviance, "separated": False}
    (error,), (auc,) = class_scores(family, test, path, ["error", "auc"])
    return {"loss": deviance / 2, "accuracy": 1 - error, "auc": auc, "separated": False}


def row_losses(family: Family, y: Vector, scores: Array) -> Vector:
    """Give the deviance of each row or, for classes, its log loss."""
    return np.asarray(
        family.deviance(y, scores[:, None])[:, 0] / (1 if family.classes is None else 2)
    )


def entry_of(
    name: str, outcomes: list[Outcome], codings: Codings, nested: NestedFolds, family: Family
) -> Entry:
    """Join a fit to all rows with those to the first few training sets, or to them all."""
    final, *folds = outcomes
    assert final.model is not None
    tests = [codings.test_rows(k) for k in nested.tested[: len(folds)]]
    scores = {key: np.array([fold.scores[key] for fold in folds]) for key in folds[0].scores}
    weights = fold_weights = np.array([test.total_weight for test in tests])
    held_out = [fold.predictions for fold in folds if fold.predictions is not None]
    if nested.n_blocks > 1:
        sums = []
        for test, predictions in zip(tests, held_out, strict=True):
            rows = test.batch
            blocks = nested.blocks(rows.index)
            losses = rows.weights * row_losses(family, rows.y, predictions)
            sums.append([np.bincount(blocks, each) for each in (losses, rows.weights)])
        totals, weights = np.hstack(sums)
        scores["loss"] = totals / weights
    return Entry(
        name, final.model, scores, weights, fold_weights,
        np.concatenate(held_out) if held_out else None, [fold.fit for fold in folds if fold.fit],
        final.notices,
    )  # fmt: skip
