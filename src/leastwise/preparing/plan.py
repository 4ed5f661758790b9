"""The one record of what each column of a table is for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from leastwise.data.columns import frames
from leastwise.data.encoding.roles import Roles
from leastwise.data.formulas.formula import Formula
from leastwise.data.formulas.variables import Variable
from leastwise.preparing.leaks import Leak
from leastwise.preparing.spec import ModelSpec
from leastwise.preparing.subjects import Subjects


class SetAside(NamedTuple):
    """The rows that were set aside for their wild values."""

    rows: pd.DataFrame
    description: str


@dataclass(frozen=True)
class Plan:
    """`settle` makes it, for memory and streams, and for `fit` and `compare`, alike."""

    spec: ModelSpec
    """What was asked for, with its names matched to the table's. It has the side columns."""
    formula: Formula
    """The response and the terms. Its `columns` say how each is read, recoded and bounded."""
    others: Mapping[str, Formula] = field(default_factory=dict)
    """Further formulas for the same response, by their text. The rows must suit them all."""
    left_out: Sequence[Leak] = ()
    """The columns that were left out because they give the target away."""
    suspects: Sequence[Leak] = ()
    """The columns that stay, although they may give the target away."""
    aside: SetAside | None = None
    subjects: Subjects | None = None
    """The rows that belong together, if nobody named them."""
    is_table: bool = False
    """Whether the weights are the counts of a table."""
    decimal_marks: frozenset[str] = frozenset()

    @property
    def formulas(self) -> list[Formula]:
        return [self.formula, *self.others.values()]

    @property
    def essential(self) -> list[str]:
        """The columns whose gaps are never filled."""
        names = [name for formula in self.formulas for name in formula.essential]
        return list(dict.fromkeys([*names, *self.spec.side_names]))

    @property
    def has_gaps(self) -> bool:
        """Whether some predictor had a gap in a row that has a target."""
        return any(column.had_gaps for each in self.formulas for column in each.columns.values())

    def roles(self, response: Variable) -> Roles:
        """Give what a model keeps of the plan, beside its encoder."""
        spec, formula = self.spec, self.formula
        return Roles(
            response=response,
            weights=spec.weights,
            decimal_comma="," in self.decimal_marks,
            formula=spec.target_or_formula if spec.target_or_formula != response.name else None,
            missing=None if spec.missing == "drop" else str(spec.missing),
            clusters=tuple(spec.clusters),
            cv_groups=spec.cv_groups,
            positive_class=None
            if spec.positive_class is None
            else frames.label(spec.positive_class),
            offset=formula.offset,
            structure=formula.structure,
            answers_every_row=spec.is_comparison,
            columns={k: formula.columns[k] for k in formula.essential if k in formula.columns},
        )
