"""What a fit's weights are taken to mean, and so which standard errors it gets."""

from dataclasses import replace
from typing import Any, NamedTuple

from leastwise.core.errors import InputError, warn
from leastwise.core.options import option
from leastwise.inference.sandwich import COV_TYPES
from leastwise.inference.weights import WEIGHT_TYPES, SampleSize, assumed_type
from leastwise.inputs.arguments import choice
from leastwise.inputs.problem import Problem
from leastwise.results.sections import (
    Assumptions,
)


class Weighting(NamedTuple):
    problem: Problem
    """Under "sampling", its weights have a mean of 1."""
    kind: str
    cov_type: str | None
    """None where the errors would need a pass that the source cannot give."""
    factor: float
    """By which the weights were multiplied."""

    @classmethod
    def of(cls, problem: Problem, weight_type: Any, cov_type: Any) -> "Weighting":
        if (choice("cov_type", cov_type, COV_TYPES) == "cluster") != problem.clustered:
            raise InputError('Cluster-robust errors need both cov_type="cluster" and clusters=.')
        rows = problem.rows
        kind = choice("weight_type", weight_type, WEIGHT_TYPES)
        if kind == "auto":
            is_moot = problem.only_scored and rows.is_weighted  # nobody will see its tests
            kind = (
                "precision" if is_moot else assumed_type(rows, problem.family, problem.is_table())
            )
        if kind != "sampling":
            return cls(problem, kind, cov_type, 1.0)
        if cov_type == "classical":
            cov_type = "HC1" if problem.n_classes > 2 else "HC3"
        others = f"{option('weight_type', 'frequency')} or {option('weight_type', 'precision')}"
        if not rows.rereadable:
            cov_type = None
            warn(
                "Errors for sampling weights need a second pass, so this fit has no tests. Pass "
                f"files or a list of frames or, if that is what the weights are, {others}."
            )
        elif weight_type == "auto":
            warn(
                "The weights do not look like the counts of a table, so each row is taken for one "
                "observation, with errors that hold for both survey and precision weights. "
                f"{others} says otherwise."
            )
        factor = len(rows) / rows.total_weight
        scaled = replace(problem, rows=rows.scaled(factor)) if rows.is_weighted else problem
        return cls(scaled, kind, cov_type, factor)

    @property
    def repeats(self) -> bool:
        return self.kind == "frequency"

    @property
    def size(self) -> SampleSize:
        return SampleSize.of(self.problem.rows, self.kind)

    def assumptions(self, caution: str | None = None) -> Assumptions:
        return Assumptions(self.kind, self.cov_type or "classical", self.factor, caution)
