"""A formula, such as "y ~ . - id + log(x) + a:b", as a response and a list of terms."""

from dataclasses import dataclass, replace

import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.types import Indices
from leastwise.data.encoding import Encoder
from leastwise.data.frames import GAP_LEVEL, filled, holds_levels, typical_value
from leastwise.data.variables import Variable, sources_of


@dataclass(frozen=True)
class Formula:
    response: Variable
    variables: list[Variable]
    terms: list[list[int]]
    intercept: bool = True
    mentioned: tuple[str, ...] = ()
    """The plain names in its text. A misspelt "- id" must not pass for a removal."""
    offset: Variable | None = None

    @classmethod
    def of_columns(cls, target: str, predictors: list[str]) -> "Formula":
        """Give the formula with each predictor as a term."""
        if not predictors:
            raise InputError(f"No column is left to predict {target!r} from. Add a predictor.")
        terms = [[v] for v in range(len(predictors))]
        return cls(Variable(target), [Variable(name) for name in predictors], terms)

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys([*sources_of([self.response, *self.variables]), *self.essential]))

    @property
    def essential(self) -> list[str]:
        """The columns whose gaps are never filled: those of the response and of the offset."""
        return sources_of([self.response, *filter(None, [self.offset])])

    def learn(self, frame: pd.DataFrame, train: Indices | None, missing: str) -> Encoder:
        """Learn transforms and fill values from the rows `train`, or all.

        Levels come from all rows, so that one absent from a training set is only a column of 0.
        """
        variables = [replace(variable) for variable in self.variables]
        fills = {}
        for name in sources_of(variables) if missing != "drop" else ():
            whole = frame[name]
            column = whole if train is None else whole.iloc[train]
            if whole.isna().all():
                raise InputError(f"Column {name!r} is empty, so it cannot be filled. Drop it.")
            if missing == "keep" and whole.hasnans and holds_levels(name, whole):
                fills[name] = GAP_LEVEL
            else:
                fills[name] = typical_value(name, whole if column.isna().all() else column)
        frame = filled(frame, fills)
        training = frame if train is None else frame.iloc[train]
        for variable in variables:
            variable.learn(training if variable.learns else frame)
            if variable.learns and variable.levels is not None:
                variable.learn_levels(frame)
        return replace(Encoder.of_terms(variables, self.terms, self.intercept), fills=fills)
