"""All that a fit leaves behind. Reports and model files read this, and nothing else of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.families.base import Family
from leastwise.core.path import ModelPath
from leastwise.core.terms import Terms
from leastwise.core.types import Array, Design, Table, Vector
from leastwise.data.basis import Basis
from leastwise.data.encoding import Encoder
from leastwise.data.frames import require_frame
from leastwise.data.recoding import Restatement
from leastwise.data.roles import Roles
from leastwise.estimators.problem import Problem
from leastwise.inference.counts import SampleSize
from leastwise.inference.estimates import Estimates


@dataclass(frozen=True)
class Inference:
    """What the tests of an unpenalised fit need."""

    estimates: list[Estimates]
    """One for each target."""
    size: SampleSize
    weighted: bool
    correlations: Vector
    """Of each column with the first target. They tell whether two fits share a column."""


@dataclass(frozen=True, eq=False)
class FitResult:
    """A model whose scores are `design @ coef.T + intercept`."""

    encoder: Encoder
    terms: Terms
    roles: Roles
    family: Family
    n_rows: int
    target_names: list[str]
    """Empty, unless y had a second axis."""
    coef: Array
    intercept: Any
    fit_intercept: bool = True
    details: Mapping[str, Any] = field(default_factory=dict)
    """The certificate and the choices made. The model has each as an attribute: `alpha_`."""
    state: Mapping[str, Any] = field(default_factory=dict)
    """What the model's own methods need beyond that."""
    path: ModelPath | None = None
    inference: Inference | None = None
    basis: Basis | None = None
    """If there is one, the terms and the coefficients are those of its columns of the design."""

    @classmethod
    def of(cls, problem: Problem, coef: Array, intercept: Any, **parts: Any) -> "FitResult":
        """With classes, the coefficients have a row for each score."""
        if problem.family.classes is not None:
            coef, intercept = np.atleast_2d(coef), np.atleast_1d(intercept)
        if "path" in parts:
            parts["path"] = replace(parts["path"], terms=problem.terms)
        return cls(
            problem.encoder, problem.terms, problem.roles, problem.family, len(problem.rows),
            list(problem.target_names), coef, intercept, **parts,
        )  # fmt: skip

    @classmethod
    def on_path(cls, problem: Problem, path: ModelPath, i: int, **details: Any) -> "FitResult":
        return cls.of(problem, path.coef(i), path.intercept(i), path=path, details=details)

    @classmethod
    def of_targets(cls, problem: Problem, fits: ModelPath, *facts: str) -> "FitResult":
        """Keep a model for each target, and some of their facts, in scikit-learn's shapes."""
        several = len(fits) > 1
        coef = np.array([fits.coef(k) for k in range(len(fits))]) if several else fits.coef(0)
        intercept = fits.intercepts if problem.rows.target_shape else fits.intercept(0)
        details = {name: fits.facts[name] if several else fits.facts[name].item() for name in facts}
        return cls.of(problem, coef, intercept, details=details)

    def with_details(self, **details: Any) -> "FitResult":
        return replace(self, details={**self.details, **details})

    @property
    def classes(self) -> Array | None:
        return self.family.classes

    @property
    def terms_in_use(self) -> list[str]:
        """The terms that a prediction needs. An average over models needs them all."""
        return self.terms.used_by(self.coef)

    @property
    def columns_in_use(self) -> set[str]:
        """The columns of a frame that have some part in a prediction."""
        columns, terms = np.atleast_2d(self.coef).any(axis=0), self.encoder.by_term()
        if self.basis is None:
            used = self.terms.owners[columns]
        else:
            used = self.encoder.terms().owners[self.basis.reads(columns)]
        places = {v for t in np.unique(used) if terms for v, _ in terms[t][-1]}
        return {name for v in places for name in self.encoder.variables[v].sources}

    def design(self, X: Table, owner: str = "the model") -> Design:
        X = X if self.roles.response is None else require_frame(X)  # a formula has its own order
        return self.encoder.transform(X, owner)

    def scores(self, design: Design) -> Array:
        if self.basis is not None:
            return np.asarray(self.basis.times(design, self.coef) + self.intercept)
        return np.asarray(design @ np.ascontiguousarray(self.coef).T + self.intercept)

    def coefficients(self) -> "pd.Series[float]":
        """Give the intercept and the coefficients, by column and by class or target if several."""
        coef, names = np.atleast_2d(self.coef), self.terms.column_names
        skip = int("Intercept" in names)  # then the model has none of its own
        values = np.column_stack([np.broadcast_to(self.intercept, len(coef)), coef])[:, skip:]
        index = pd.Index(["Intercept", *names][skip:], name="column")
        if len(coef) > 1:
            by_class = self.classes is not None
            labels: Any = self.classes if by_class else self.target_names
            index = pd.MultiIndex.from_product(
                [pd.Index(labels, name="class" if by_class else "target"), index]
            )
        return pd.Series(values.ravel(), index)

    def restated(self, restatement: Restatement) -> "FitResult":
        """Give the coefficients and the path under another coding of the terms."""
        coef, intercept = restatement.models(self.coef, self.intercept)
        path = self.path
        if path is not None:
            coefs = np.array([path.coef(i) for i in range(len(path))])
            coefs, intercepts = restatement.models(coefs, path.intercepts)
            support = np.flatnonzero(coefs.reshape(-1, coefs.shape[-1]).any(axis=0))
            path = ModelPath(coefs.shape[-1], support, coefs[..., support], intercepts, path.facts)
        return replace(
            self,
            coef=coef,
            intercept=intercept if np.ndim(intercept) else float(intercept),
            path=path,
        )
