"""The rows' groups, slopes and instruments, for a formula that has bars."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.limits import check_memory
from leastwise.core.terms import Terms
from leastwise.core.threads import parallel_map
from leastwise.core.types import Indices, Mask, Matrix
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.encoding.groups import Groups
from leastwise.data.formulas.parser import parse_terms
from leastwise.data.formulas.structure import Grouping, Structure


class Grouped(NamedTuple):
    groups: Groups
    codes: Indices


class Slopes(NamedTuple):
    """The columns whose coefficients vary from group to group."""

    encoder: Encoder
    has_intercept: bool

    @property
    def names(self) -> list[str]:
        return ["Intercept"] * self.has_intercept + self.encoder.terms().column_names

    def of(self, frame: pd.DataFrame) -> Matrix:
        ones = np.ones((len(frame), int(self.has_intercept)))
        return np.hstack([ones, self.encoder.design(frame).to_array()])


class RandomRows(NamedTuple):
    grouped: Grouped
    slopes: Slopes
    values: Matrix


@dataclass(frozen=True)
class StructuredRows:
    """Each array has the rows of positive weight."""

    absorbed: Sequence[Grouped]
    random: Sequence[RandomRows]
    instruments: Matrix | None
    is_endogenous: Mask
    """For each column of the design."""

    @classmethod
    def of(
        cls, structure: Structure, frame: pd.DataFrame, index: Indices, terms: Terms
    ) -> "StructuredRows":
        frame = frame[list(structure.sources)]
        frame = frame if len(index) == len(frame) else frame.iloc[index]
        check_memory(
            2 * len(frame) * terms.sizes.sum(),
            f"A model with {structure.name} and {terms.sizes.sum():,} columns",
            "Absorb its largest factor, or make that a random term.",
        )

        def grouped(grouping: Grouping) -> Grouped:
            for name in (name for name in grouping if frame[name].hasnans):
                raise InputError(
                    f"Column {name!r} has a gap at row {frame[name].isna().idxmax()}. Label every "
                    "row."
                )
            return Grouped(*Groups.learn(frame, grouping))

        random = []
        for grouping, text in structure.random:
            formula = parse_terms(text)
            slopes = Slopes(formula.learn(frame, None, "drop"), formula.intercept)
            random.append(RandomRows(grouped(grouping), slopes, slopes.of(frame)))
        instruments = None
        if structure.instruments:
            formula = replace(parse_terms(structure.instruments), intercept=False)  # every level
            instruments = formula.learn(frame, None, "drop").design(frame).to_array()
        is_endogenous = np.isin(terms.names, structure.endogenous)[terms.owners]
        return cls(parallel_map(grouped, structure.absorbed), random, instruments, is_endogenous)
