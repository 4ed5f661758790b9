"""From a table and a model's specification to checked data, in memory or streamed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from leastwise.core.families import Family, Gaussian, Multinomial, NegativeBinomial
from leastwise.core.types import Indices
from leastwise.data.encoding import Encoder
from leastwise.data.formula import Formula
from leastwise.data.sheet import Sheet
from leastwise.estimators.generalized import require_events, with_dispersion
from leastwise.estimators.problem import Problem
from leastwise.workflow.datasets import screening
from leastwise.workflow.datasets.spec import ModelSpec


class Dataset(ABC):
    """The usable rows of a table, and the model to fit to them."""

    formula: Formula
    spec: ModelSpec
    varies_by_fold = False
    """Whether the design must be built afresh from each training set."""
    n_lost = 0
    """The rows that were left out for their gaps."""

    @property
    def family(self) -> Family:
        classes = self.spec.task == "classification"
        return self.spec.family or (Multinomial() if classes else Gaussian())

    @cached_property
    def problem(self) -> Problem:
        """Every row, encoded as the formula says."""
        return self.encoded(self.encoder(None))

    def settle_family(self) -> None:
        """Estimate any dispersion that the deviance depends on, so that all losses compare."""
        if self.spec.family is not None:
            require_events(self.problem)
            self.problem = with_dispersion(self.problem)
            if isinstance(self.problem.family, NegativeBinomial):
                self.spec = replace(self.spec, family=self.problem.family)

    @abstractmethod
    def encoder(self, train: Indices | None) -> Encoder:
        """Learn levels, and learn transforms and fill values from the rows `train`, or all."""

    @abstractmethod
    def encoded(self, encoder: Encoder) -> Problem:
        """Give every row, under any encoding of the formula's variables."""

    @abstractmethod
    def level_weights(self, encoder: Encoder, folds: Sequence[Indices]) -> dict[int, pd.DataFrame]:
        """Give, for each factor, the weight of each level (row) in each fold (column).

        The levels are in the order in which they first appear.
        """

    def sample(self) -> pd.DataFrame | None:
        """Give enough rows to draw, if any are kept."""
        return None

    def suspects(self) -> dict[str, str]:
        """Point out columns that would mislead, if the rows are kept. Give the likely leaks."""
        return {}


def choose_columns(
    spec: ModelSpec, table: Sheet | pd.DataFrame, read: Callable[[list[str]], pd.DataFrame],
    intercept: bool, whole: bool,
) -> tuple[ModelSpec, Formula, pd.DataFrame]:  # fmt: skip
    """Settle the terms. `read` gives some columns of the `whole` table, or of its first rows."""
    spec = spec.resolved(list(table.columns))
    formula = spec.formula(table)
    frame = read(list(dict.fromkeys([*formula.sources, *spec.labels.values()])))
    if spec.target_or_formula in table.columns:
        usable = screening.usable_predictors(frame, [v.name for v in formula.variables], whole)
        formula = replace(Formula.of_columns(formula.response.name, usable), offset=formula.offset)
    return spec, replace(formula, intercept=formula.intercept and intercept), frame
