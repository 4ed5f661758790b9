"""Fit a model again by the formula that it came from, as scikit-learn's tools do after `clone`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.families.base import Family
from leastwise.core.types import Table
from leastwise.data.columns import frames
from leastwise.data.columns.replay import read_columns
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.encoding.roles import Roles
from leastwise.data.formulas.formula import Formula
from leastwise.data.formulas.surv import Surv
from leastwise.data.formulas.variables import sources_of
from leastwise.inputs.problem import Problem, encoded_problem, side_values
from leastwise.inputs.targets import declared_order, read_target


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

    def _frame(self, X: Table) -> pd.DataFrame:
        """Refuse an X to which the formula cannot apply, since it may hold the target too."""
        frame = None if isinstance(X, np.ndarray) else frames.as_frame(X)
        names = set[str]() if frame is None else set(frame.columns)
        needed = [*sources_of(self.formula.variables), *self.roles.structure.sources]
        lacking = [name for name in needed if name not in names]
        if frame is None or lacking:
            fault = "is not a frame" if frame is None else f"has no column {listing(lacking)}"
            raise InputError(
                f"This model has the formula {str(self)!r}, and X {fault}. A pipeline or an "
                "ensemble may pass on only an array. Pass a frame with the formula's columns, or "
                "use a new estimator, which has no formula."
            )
        return read_columns(frame, {**self.roles.columns, **self.formula.columns})

    def problem(self, X: Table, y: Any, family: Family, intercept: bool, **given: Any) -> Problem:
        """Encode a frame. What is `given` as an argument of `fit` is not read from its column."""
        response = self.formula.response.unlearnt()
        roles = self.roles
        frame = self._frame(X)
        if y is None or set(response.sources) <= set(frame.columns):
            frames.require_columns(frame, response.sources)
            response.learn(frame)
        if isinstance(response, Surv):
            y = replace(roles, response=response).follow_up(frame, y)
        elif y is None:
            y = response.evaluate(frame)
            y = y if declared_order(y) else np.ravel(y)
        elif (found := replace(roles, response=response).as_response(frame, y)) is None:
            raise InputError(
                f"It is not clear whether y is {response.name}, or what that is computed from. "
                f"Put {listing(response.sources)} in X, and pass it as y too."
            )
        else:
            y = found
        wanted = {job: names for job, names in roles.labels.items() if given.get(job) is None}
        given |= side_values(frame, wanted)
        formula = replace(self.formula, intercept=intercept)
        encoder = formula.learn(frame, None, roles.missing or "drop")
        roles = replace(roles, response=response)
        target = read_target(y, "y", len(frame), family)
        return encoded_problem(
            encoder,
            frame,
            encoder.design(frame),
            *target,
            family,
            roles,
            grades=declared_order(y),
            **given,
        )
