"""Another library's estimator, made to take part in a comparison."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.utils.validation import has_fit_parameter

from leastwise.core.errors import InputError, warn
from leastwise.core.families import Family, GeneralizedFamily
from leastwise.core.limits import check_memory
from leastwise.core.types import Array, Design
from leastwise.data.encoding import Encoder
from leastwise.data.frames import label
from leastwise.estimators.base import LinearModel, Passes
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.problem import Problem
from leastwise.estimators.regressor import Regressor
from leastwise.estimators.result import FitResult

_LEAST_PROBABILITY = _LEAST_MEAN = 1e-15


@contextmanager
def _explained(estimator: Any, verb: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{type(estimator).__name__} could not {verb}: {error}") from error


@dataclass(frozen=True)
class _Predictor:
    """It gives the estimator the design or, for a `ColumnTransformer`, a frame with the levels."""

    estimator: Any
    encoder: Encoder
    family: Family

    def inputs(self, design: Design) -> Any:
        check_memory(np.prod(design.shape), "A dense design", "Merge rare levels.")
        X = design.toarray() if sp.issparse(design) else np.array(design, np.float64)
        parts = [self.estimator, *self.estimator.get_params().values()]
        if not any(isinstance(part, ColumnTransformer) for part in parts):
            return X
        terms, columns = self.encoder.terms(), dict[str, Array]()
        for t, (term, products) in enumerate(zip(terms.named, self.encoder.by_term(), strict=True)):
            own, ((v, full), *others) = X[:, terms.owners == t], products[-1]
            variable = self.encoder.variables[v]
            if variable.levels is None or others:
                columns |= dict(zip(term.columns, own.T, strict=True))
                continue
            marks = np.arange(1.0, 1 + own.shape[1])
            codes = pd.Index(variable.contrasts(full) @ marks).get_indexer(own @ marks)
            if (codes < 0).any():
                raise InputError("This pipeline needs real levels, so it has no typical one.")
            columns[term.name] = np.array(variable.levels, dtype=object)[codes]
        return pd.DataFrame(columns)

    def __call__(self, design: Design) -> Array:
        with _explained(self.estimator, "predict"):
            return self._scores(design)

    def _scores(self, design: Design) -> Array:
        known, classes = np.isfinite(design @ np.ones(design.shape[1])), self.family.classes
        scores = np.full((len(known), self.family.n_scores), np.nan)
        if known.any() and classes is None:
            scores[known, 0] = np.ravel(self.estimator.predict(self.inputs(design[known])))
            if isinstance(self.family, GeneralizedFamily):
                scores = self.family.score_of(np.maximum(scores, _LEAST_MEAN))
        elif known.any() and classes is not None:
            own = [label(each) for each in self.estimator.classes_]
            order = [own.index(label(each)) for each in classes]
            found = self.estimator.predict_proba(self.inputs(design[known]))[:, order]
            logs = np.log(np.maximum(found, _LEAST_PROBABILITY, dtype=np.float64))
            scores[known] = np.diff(logs) if len(classes) == 2 else logs
        return scores[:, 0] if classes is None else scores


@dataclass(eq=False, repr=False)
class _Foreign(LinearModel):
    estimator: Any

    _fit_intercept, n_jobs = True, None

    @property
    def _passes(self) -> Passes:
        return "memory"

    def _fit(self, problem: Problem) -> FitResult:
        rows, family, name = problem.rows.batch, problem.family, type(self.estimator).__name__
        predictor = _Predictor(clone(self.estimator), problem.encoder, family)
        y = rows.y if family.classes is None else family.classes[rows.y.astype(np.intp)]
        last, prefix, weights, sizes = self.estimator, "", {}, rows.weights
        if problem.rows.has_offset:  # a rate, weighted by its exposure, has the same deviance
            if family.link != "log":
                raise InputError(f"{name} takes no offset. Compare it without one.")
            y, sizes = y / np.exp(rows.offset), sizes * family.information(rows.offset)
        while hasattr(last, "steps"):  # a pipeline hands weights to its last step by name
            prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
        if problem.rows.is_weighted or problem.rows.has_offset:
            if not has_fit_parameter(last, "sample_weight"):
                raise InputError(f"{name} takes no sample_weight, which weights and offsets need.")
            weights = {f"{prefix}sample_weight": sizes}
        with _explained(self.estimator, "be fitted"):
            predictor.estimator.fit(predictor.inputs(rows.design()), y, **weights)
        checked = family.link == "log" and not problem.only_scored  # a fold's notice is not shown
        if checked and predictor(rows.design()).min() <= np.log(_LEAST_MEAN):
            warn(
                f"It predicts 0 or less for some rows, where the {family.name} deviance has no "
                f"finite value. Such a prediction is scored as {_LEAST_MEAN:g}."
            )
        coef = np.full((family.n_scores, rows.n_columns), np.nan)
        model = (coef[0], np.nan) if family.classes is None else (coef, coef[:, 0])
        details = {"estimator": predictor.estimator}
        return FitResult.of(problem, *model, predictor=predictor, details=details)


class ForeignRegressor(_Foreign, Regressor):
    """It predicts from a frame, through the fitted scikit-learn `estimator_`."""


class ForeignClassifier(_Foreign, Classifier):
    """It predicts from a frame, through the fitted scikit-learn `estimator_`."""
