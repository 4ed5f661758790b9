"""A formula, such as "y ~ . - id + log(x) + a:b", as a response and a list of terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.types import Indices
from leastwise.data.columns import frames
from leastwise.data.columns.column import Column
from leastwise.data.columns.replay import recoded
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.formulas.date_parts import DatePart
from leastwise.data.formulas.structure import Structure
from leastwise.data.formulas.variables import Variable, sources_of


@dataclass(frozen=True)
class Formula:
    response: Variable
    variables: list[Variable]
    terms: list[list[int]]
    intercept: bool = True
    mentioned: tuple[str, ...] = ()
    """The plain names in its text. A misspelt "- id" must not pass for a removal."""
    offset: Variable | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)
    """What was decided about each column that it reads."""
    structure: Structure = field(default_factory=Structure)

    @classmethod
    def of_columns(cls, response: Variable, predictors: list[str]) -> "Formula":
        """Give the formula with each predictor as a term."""
        if not predictors:
            raise InputError(
                f"No column is left to predict {response.name!r} from. Add a predictor."
            )
        terms = [[v] for v in range(len(predictors))]
        return cls(response, [Variable(name) for name in predictors], terms)

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys([*sources_of([self.response, *self.variables]), *self.essential]))

    @property
    def essential(self) -> list[str]:
        """The columns whose gaps are never filled: the response's, offset's and structure's."""
        names = sources_of([self.response, *filter(None, [self.offset])])
        return list(dict.fromkeys([*names, *self.structure.sources]))

    def with_terms(self, variables: list[Variable]) -> "Formula":
        """Add each of some variables as a term."""
        terms = [[len(self.variables) + k] for k in range(len(variables))]
        added = replace(self, variables=[*self.variables, *variables], terms=[*self.terms, *terms])
        return added._with_distinct_names()

    def with_date_parts(self, parts: Mapping[str, list[str]]) -> "Formula":
        """Put its parts in the place of each column of dates, also within an interaction."""
        variables: list[Variable] = []
        places = []
        for variable in self.variables:
            new = [variable]
            if type(variable) is Variable and variable.name in parts:
                new = [DatePart.of(variable.name, part) for part in parts[variable.name]]
            places.append(range(len(variables), len(variables) + len(new)))
            variables += new
        terms = [list(each) for term in self.terms for each in product(*(places[v] for v in term))]
        return replace(self, variables=variables, terms=terms)._with_distinct_names()

    def with_logical_factors(self, frame: pd.DataFrame) -> "Formula":
        """Make factors of the variables that are true or false, where that changes the model."""
        crossed = {v for term in self.terms if len(term) > 1 or not self.intercept for v in term}
        variables = [
            replace(each, is_logical=True)
            if v in crossed and each.is_true_or_false(frame)
            else each
            for v, each in enumerate(self.variables)
        ]
        return replace(self, variables=variables)

    def _with_distinct_names(self) -> "Formula":
        names = pd.Index([variable.name for variable in self.variables])
        if names.has_duplicates:
            taken = names[names.duplicated()][0]
            raise InputError(f"The model adds a column {taken!r}. Rename the one you have.")
        return self

    def fills(self, frame: pd.DataFrame, train: Indices | None, missing: str) -> dict[str, Any]:
        """Give what replaces a gap in each column of a recoded frame."""
        fills = {}
        for name in sources_of(self.variables) if missing != "drop" else ():
            whole = frame[name]
            column = whole if train is None or missing == "keep" else whole.iloc[train]
            if whole.isna().all():
                raise InputError(f"Column {name!r} is empty, so it cannot be filled. Drop it.")
            if missing == "keep" and whole.hasnans and frames.is_factor(name, whole):
                fills[name] = frames.gap_level(whole)
            else:
                fills[name] = frames.typical_value(name, whole if column.isna().all() else column)
        return fills

    def learn(
        self,
        frame: pd.DataFrame,
        train: Indices | None,
        missing: str,
        whole: pd.DataFrame | None = None,
    ) -> Encoder:
        """Learn transforms and imputed values from the rows `train`, or all.

        Levels come from all rows, so that one absent from a training set is only a column of 0.
        A kept gap's fill also comes from all rows, since its indicator makes the value immaterial.
        As in R, a transform learns from the `whole` table, with the rows that other gaps lost.
        """
        variables = [replace(variable) for variable in self.variables]
        columns = {k: self.columns[k] for k in sources_of(variables) if k in self.columns}
        frame = recoded(frame, columns)
        fills = self.fills(frame, train, missing)
        frame = frames.filled(frame, fills)
        training = frame if train is None else frame.iloc[train]
        doubles = {name for name, dtype in frame.dtypes.items() if dtype == "float64"}
        for variable in variables:
            column = columns.get(variable.name) if type(variable) is Variable else None
            if column is not None and column.kind == "labels":  # they may look like anything
                variable.learn(frame[[variable.name]].astype("category"))
                continue
            if type(variable) is Variable and variable.name in doubles and not variable.is_logical:
                continue  # it has nothing to learn
            if whole is not None:
                variable.check_gaps(whole)
            if variable.learns and whole is not None:
                variable.learn(whole.dropna(subset=variable.sources))
            else:
                variable.learn(training if variable.learns else frame)
            if variable.learns and variable.levels is not None:
                variable.learn_levels(frame)
        encoder = Encoder.of_terms(variables, self.terms, self.intercept)
        return replace(encoder, fills=fills, columns=columns)
