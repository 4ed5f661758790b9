"""Another library's estimator, made to take part in a comparison."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from leastwise.core.errors import InputError, warn
from leastwise.core.families import Family
from leastwise.core.limits import check_memory
from leastwise.core.types import AnyMatrix, Array
from leastwise.data.columns.frames import label
from leastwise.data.encoding.encoder import Encoder
from leastwise.estimators.base import LinearModel, Passes
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.regressor import Regressor
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult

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
    config: dict[str, Any]

    def inputs(self, design: AnyMatrix) -> Any:
        check_memory(np.prod(design.shape), "A dense design", "Merge rare levels.")
        X = design.toarray() if sp.issparse(design) else np.array(design, np.float64)
        parts = [self.estimator, *self.estimator.get_params().values()]
        if not any(isinstance(part, ColumnTransformer) for part in parts):
            return X
        terms = self.encoder.terms()
        columns = dict[str, Any]()
        for t, (term, products) in enumerate(zip(terms.named, self.encoder.by_term(), strict=True)):
            block = X[:, terms.owners == t]
            ((v, full), *others) = products[-1]
            variable = self.encoder.variables[v]
            if variable.levels is None or others:
                columns |= dict(zip(term.columns, block.T, strict=True))
                continue
            marks = np.arange(1.0, 1 + block.shape[1])
            codes = pd.Index(variable.contrasts(full) @ marks).get_indexer(block @ marks)
            if (codes < 0).any():
                raise InputError("This pipeline needs real levels, so it has no typical one.")
            column = self.encoder.columns.get(variable.name)
            levels = pd.Categorical.from_codes(codes, pd.Index(variable.levels))
            is_text = column is not None and not column.is_category and column.kind == "labels"
            columns[term.name] = np.array(levels, dtype=object) if is_text else levels
        return pd.DataFrame(columns)

    def __call__(self, design: AnyMatrix) -> Array:
        with _explained(self.estimator, "predict"), config_context(**self.config):
            return self._scores(design)

    def _scores(self, design: AnyMatrix) -> Array:
        known = np.isfinite(design @ np.ones(design.shape[1]))
        classes = self.family.classes
        scores = np.full((len(known), self.family.n_scores), np.nan)
        if known.any() and classes is None:
            scores[known, 0] = np.ravel(self.estimator.predict(self.inputs(design[known])))
            if self.family.kind == "glm":
                scores = self.family.score_of(np.maximum(scores, _LEAST_MEAN))
        elif known.any() and classes is not None:
            known_classes = [label(each) for each in self.estimator.classes_]
            order = [known_classes.index(label(each)) for each in classes]
            found = self.estimator.predict_proba(self.inputs(design[known]))[:, order]
            logs = np.log(np.maximum(found, _LEAST_PROBABILITY, dtype=np.float64))
            scores[known] = np.diff(logs) if len(classes) == 2 else logs
        return scores[:, 0] if classes is None else scores


@dataclass(eq=False, repr=False)
class _Foreign(LinearModel):
    estimator: Any
    config: Any = None
    """scikit-learn's settings where it was given, which our other threads would not see."""

    _fit_intercept, n_jobs = True, None

    @property
    def _passes(self) -> Passes:
        return "memory"

    def _fit(self, problem: Problem) -> FitResult:
        rows = problem.rows.batch
        family = problem.family
        name = type(self.estimator).__name__
        predictor = _Predictor(clone(self.estimator), problem.encoder, family, self.config or {})
        y = rows.y if family.classes is None else family.classes[rows.y.astype(np.intp)]
        weights = {}
        sizes = rows.weights
        config = dict(predictor.config)
        if problem.rows.has_offset:  # a rate, weighted by its exposure, has the same deviance
            if family.link != "log":
                raise InputError(f"{name} takes no offset. Compare it without one.")
            y = y / np.exp(rows.offset)
            sizes = sizes * family.information(rows.offset)
        if problem.rows.is_weighted or problem.rows.has_offset:
            with config_context(**config):
                config["enable_metadata_routing"] = routed = _asks_for_weights(self.estimator)
            weights = {"sample_weight" if routed else _weight_argument(self.estimator): sizes}
        with _explained(self.estimator, "be fitted"), config_context(**config):
            predictor.estimator.fit(predictor.inputs(rows.matrix()), y, **weights)
        checked = family.link == "log" and not problem.only_scored  # a fold's notice is not shown
        if checked and predictor(rows.matrix()).min() <= np.log(_LEAST_MEAN):
            warn(
                f"It predicts 0 or less for some rows, where the {family.name} deviance has no "
                f"finite value. Such a prediction is scored as {_LEAST_MEAN:g}."
            )
        coef = np.full((family.n_scores, rows.n_columns), np.nan)
        model = (coef[0], np.nan) if family.classes is None else (coef, coef[:, 0])
        return FitResult.of(problem, *model, predictor=predictor)

    def _attributes(self, result: FitResult) -> dict[str, Any]:
        fitted = cast(_Predictor, result.predictor).estimator
        return super()._attributes(result) | {"estimator_": fitted}


def _asks_for_weights(estimator: Any) -> bool:
    """Say whether metadata routing is on, and some part of an estimator has asked for weights."""
    if not get_config()["enable_metadata_routing"]:
        return False
    return bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))


def _weight_argument(estimator: Any) -> str:
    """Name the argument by which weights reach the model inside any pipelines and searches."""
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_argument(last)}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    inner = getattr(estimator, "estimator", None) or getattr(estimator, "regressor", None)
    if inner is None:
        raise InputError(
            f"{type(estimator).__name__} takes no sample_weight, which weights and offsets need."
        )
    return _weight_argument(inner)


class ForeignRegressor(_Foreign, Regressor):
    """It predicts from a frame, through the fitted scikit-learn `estimator_`."""


class ForeignClassifier(_Foreign, Classifier):
    """It predicts from a frame, through the fitted scikit-learn `estimator_`."""
