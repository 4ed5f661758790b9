"""Fit a model again by the formula that it came from, as scikit-learn's tools do after `clone`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import listing, warn
from leastwise.core.families.base import Family
from leastwise.core.types import Table
from leastwise.data import frames
from leastwise.data.encoding import Encoder
from leastwise.data.formula import Formula
from leastwise.data.replay import read_columns
from leastwise.data.roles import Roles
from leastwise.data.variables import Variable, sources_of
from leastwise.estimators.problem import Problem, encoded_problem
from leastwise.estimators.targets import read_target


@dataclass(frozen=True)
class Recipe:
    """A formula and the jobs of other columns, with nothing learnt but how to read a column."""

    formula: Formula
    roles: Roles

    @classmethod
    def of(cls, encoder: Encoder, roles: Roles) -> "Recipe | None":
        if roles.response is None:
            return None
        variables = [variable.unlearnt() for variable in encoder.variables]
        terms = [[v for v, _ in products[-1]] for products in encoder.by_term()]
        columns = {name: replace(each, rare=None) for name, each in encoder.columns.items()}
        missing = roles.missing or ("impute" if encoder.fills else None)
        formula = Formula(roles.response.unlearnt(), variables, terms, columns=columns)
        return cls(formula, replace(roles, response=None, missing=missing))

    def __str__(self) -> str:
        formula = self.formula
        terms = [":".join(formula.variables[v].name for v in term) for term in formula.terms[:12]]
        rest = " + ..." * (len(formula.terms) > 12)
        text = self.roles.formula or f"{formula.response.name} ~ {' + '.join(terms) or 1}{rest}"
        offset = self.roles.offset
        return text if offset is None or "offset(" in text else f"{text} + offset({offset.name})"

    def frame(self, X: Table) -> pd.DataFrame | None:
        """Give X as a frame if the formula applies to it. Any other X replaces the formula."""
        frame = None if isinstance(X, np.ndarray) else frames.as_frame(X)
        if frame is None:
            return None
        lacking = [name for name in sources_of(self.formula.variables) if name not in frame.columns]
        if lacking:
            warn(
                f"X has no column {listing(lacking)}, so the formula {str(self)!r} is dropped, and "
                "every column of X is a predictor."
            )
        return None if lacking else frame

    def problem(
        self, frame: pd.DataFrame, y: Any, family: Family, intercept: bool, **given: Any
    ) -> Problem:
        """Encode a frame. What is `given` as an argument of `fit` is not read from its column."""
        response, roles = self.formula.response.unlearnt(), self.roles
        frame = read_columns(frame, {**roles.columns, **self.formula.columns})
        if y is None or set(response.sources) <= set(frame.columns):
            frames.require_columns(frame, response.sources)
            response.learn(frame)
            own = np.ravel(response.evaluate(frame))
            if y is not None and not _same(own, np.ravel(y)):
                warn(f"y differs from {response.name!r}, the formula's response. The fit is to y.")
                response = Variable(str(y.name if isinstance(y, pd.Series) and y.name else "y"))
                roles = replace(roles, formula=None)
            y = own if y is None else y
        for job, name in roles.labels.items():
            if given.get(job) is None:
                frames.require_columns(frame, [name])
                given[job] = frame[name]
        formula = replace(self.formula, intercept=intercept)
        encoder = formula.learn(frame, None, roles.missing or "drop")
        roles = replace(roles, response=response)
        target = read_target(y, "y", len(frame), family)
        return encoded_problem(
            encoder, frame, encoder.transform(frame), *target, family, roles, **given
        )


def _same(first: Any, second: Any) -> bool:
    if first.shape == second.shape and {first.dtype.kind, second.dtype.kind} <= set("fiub"):
        return bool(np.allclose(first, second, rtol=1e-6, atol=0, equal_nan=True))
    return bool(np.array_equal(first, second))
