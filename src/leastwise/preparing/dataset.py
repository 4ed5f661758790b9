"""From a table and a model's specification to checked data, in memory or streamed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import pandas as pd

from leastwise.core.families import Family, Gaussian, Multinomial
from leastwise.core.types import Indices
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.formulas.formula import Formula
from leastwise.estimators.generalized import require_events, with_dispersion
from leastwise.inputs.problem import Problem
from leastwise.preparing.plan import Plan
from leastwise.preparing.spec import ModelSpec


class Dataset(ABC):
    """The usable rows of a table, and the model to fit to them."""

    plan: Plan
    varies_by_fold = False
    """Whether the design must be built afresh from each training set."""
    n_lost = 0
    """The rows that were left out for gaps in their predictors."""

    @property
    def spec(self) -> ModelSpec:
        return self.plan.spec

    @property
    def formula(self) -> Formula:
        return self.plan.formula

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
            if self.problem.family.fits_dispersion:
                self.plan = replace(self.plan, spec=replace(self.spec, family=self.problem.family))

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

    def unpooled(self) -> Self:
        """Give the data with as few levels pooled as can be."""
        return self

    def sample(self) -> pd.DataFrame | None:
        """Give enough rows to draw, if any are kept."""
        return None
