"""A table that is held whole, and so can have its gaps filled and its transforms learnt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, collecting, warn
from leastwise.core.families import Binomial
from leastwise.core.options import option
from leastwise.core.types import Indices, Table
from leastwise.data import frames
from leastwise.data.encoding import Encoder
from leastwise.data.formula import Formula
from leastwise.data.sheet import Sheet
from leastwise.data.variables import sources_of
from leastwise.estimators.arguments import choice
from leastwise.estimators.problem import Problem, encoded_problem
from leastwise.estimators.targets import holds_outcomes
from leastwise.workflow.datasets import gaps
from leastwise.workflow.datasets.base import Dataset, choose_columns
from leastwise.workflow.datasets.leaks import notice_suspects
from leastwise.workflow.datasets.spec import ModelSpec, choose_task, read_target, read_weights


@dataclass
class MemoryDataset(Dataset):
    frame: pd.DataFrame
    formula: Formula
    spec: ModelSpec
    decimal_comma: bool = False
    n_lost: int = 0
    others: dict[str, Formula] = field(default_factory=dict)
    """Further formulas for the same response, by their text. The rows suit them all."""
    origins: Indices | None = None
    """Where a table of counts was dealt to folds, the position in it that each row came from."""

    @classmethod
    def of(
        cls,
        data: Table,
        spec: ModelSpec,
        n_folds: int = 0,
        intercept: bool = True,
        others: Sequence[str] = (),
        only_others: bool = False,
    ) -> "MemoryDataset":
        """Choose the columns and rows. `n_folds` is the number that the work will need.

        The rows must also suit the formulas `others`. If `only_others`, they need suit no more.
        """
        table = data if isinstance(data, Sheet) else frames.require_frame(data)
        read = table.frame if isinstance(table, Sheet) else lambda names: table[names]
        further = {}
        if others:
            spec = spec.resolved(list(table.columns))
            asked = spec.formula(table)
            further = {text: _own_formula(spec, text, table, asked) for text in others}
        if only_others:  # the main formula then serves only the baseline
            formula, spec = further[others[0]], replace(spec, target_or_formula=others[0])
            if len({each.offset and each.offset.name for each in further.values()}) > 1:
                formula = replace(formula, offset=asked.offset)
            frame = read(list(dict.fromkeys([*formula.sources, *spec.labels.values()])))
        else:
            spec, formula, frame = choose_columns(spec, table, read, intercept, whole=True)
        variables = [v for each in (formula, *further.values()) for v in each.variables]
        offsets = [each.offset for each in further.values() if each.offset is not None]
        every = replace(formula, variables=[*variables, *offsets])
        frame = read(list(dict.fromkeys([*frame.columns, *every.sources]))) if further else frame
        missing = _choose_missing(frame, every, spec, n_folds)
        required = (
            every.sources if missing == "drop" else [*formula.essential, *sources_of(offsets)]
        )
        n_given = len(frame)
        frame = gaps.complete_rows(frame, [*required, *spec.labels.values()], every)
        task = choose_task(spec, formula.response, frame)
        if missing == "keep":
            formula = gaps.with_indicators(formula, frame)
            further = {text: gaps.with_indicators(each, frame) for text, each in further.items()}
        decimal_comma = isinstance(table, Sheet) and "," in table.decimal_marks()
        spec = replace(spec, task=task, missing=missing)
        dataset = cls(frame, formula, spec, decimal_comma, n_given - len(frame), further)
        if missing != "drop":
            gaps.notice_fills(frame, dataset.problem.encoder.fills, missing)
        return dataset

    def by_formula(self, text: str) -> "MemoryDataset":
        """Give the same rows with one of the `others`."""
        spec = replace(self.spec, target_or_formula=text)
        return replace(self, formula=self.others[text], spec=spec)

    def sample(self) -> pd.DataFrame:
        frame = self.frame.iloc[self.problem.rows.batch.index]
        return frame if len(frame) <= 20_000 else frame.sample(20_000, random_state=0)

    def suspects(self) -> dict[str, str]:
        return notice_suspects(self.frame, self.problem)

    @property
    def varies_by_fold(self) -> bool:  # type: ignore[override]
        fills = self.problem.encoder.fills
        filled = (self.frame[name].hasnans for name in fills if fills[name] != frames.GAP_LEVEL)
        return any(filled) or any(variable.learns for variable in self.formula.variables)

    def encoder(self, train: Indices | None) -> Encoder:
        return self.formula.learn(self.frame, train, self.spec.missing)

    def encoded(self, encoder: Encoder) -> Problem:
        frame, spec, response = self.frame, self.spec, replace(self.formula.response)
        outcomes = isinstance(self.family, Binomial) and (
            spec.positive_class is not None or holds_outcomes(self.family, response.evaluate(frame))
        )
        target = read_target(response, frame, "classification" if outcomes else spec.task)
        labels: dict[str, Any] = {job: frame[name] for job, name in spec.labels.items()}
        if spec.weights is not None:
            labels["sample_weight"] = read_weights(spec.weights, frame)
        roles = spec.roles(response, self.formula.offset, self.decimal_comma)
        return encoded_problem(
            encoder, frame, encoder.transform(frame), *target, self.family, roles, **labels
        )

    def level_weights(self, encoder: Encoder, folds: Sequence[Indices]) -> dict[int, pd.DataFrame]:
        frame, name = frames.filled(self.frame, encoder.fills), self.spec.weights
        weights = np.ones(len(frame)) if name is None else read_weights(name, frame)
        tables = {}
        for v, variable in enumerate(encoder.variables):
            if variable.levels is not None and variable.is_factor:
                codes, count = variable.read(frame), len(variable.levels)
                sums = np.array([np.bincount(codes[at], weights[at], count) for at in folds]).T
                order = pd.unique(np.append(codes[weights > 0], np.arange(count)))
                tables[v] = pd.DataFrame(sums, variable.levels).iloc[order]
        return tables


def _own_formula(spec: ModelSpec, text: str, table: Sheet | pd.DataFrame, main: Formula) -> Formula:
    """Read another formula for the same response. It has the main offset, unless it has its own."""
    formula = replace(spec, target_or_formula=text, offset=None).formula(table)
    if formula.offset is None and main.offset is not None:
        formula = replace(spec, target_or_formula=text, offset=main.offset.name).formula(table)
    if formula.response.name != main.response.name:
        raise InputError(
            f"The formula {text!r} predicts {formula.response.name!r}, and the comparison is about "
            f"{main.response.name!r}. Losses compare only for one target, so use that."
        )
    if not formula.terms:
        raise InputError(f"The formula {text!r} has no predictor. The baseline is always compared.")
    return formula


def _choose_missing(frame: pd.DataFrame, formula: Formula, spec: ModelSpec, n_folds: int) -> str:
    """Give what was asked for. If nothing was, drop rows unless that leaves too few to run."""
    if not isinstance(spec.missing, gaps.NotGiven):
        return choice("missing", spec.missing, gaps.CHOICES)
    essential = [*formula.essential, *spec.labels.values()]
    kept, complete = (
        frame[names].notna().all(axis=1).to_numpy()
        for names in (essential, [*essential, *formula.sources])
    )
    if complete.sum() == kept.sum():
        return "drop"
    with collecting():
        classes = choose_task(spec, formula.response, frame[kept]) == "classification"

    def suffices(rows: pd.DataFrame) -> bool:
        if len(rows) < max(n_folds, 2):
            return False
        counts = pd.Series(np.ravel(replace(formula.response).evaluate(rows))).value_counts()
        return not classes or (len(counts) > 1 and counts.min() > (n_folds > 0))

    if suffices(frame[complete]) or not suffices(frame[kept]):
        return "drop"
    warn(
        f"Dropping the rows with a missing value would leave {complete.sum():,} of {len(frame):,}, "
        f"which is too few. So the gaps are kept, as with {option('missing', 'keep')}."
    )
    return "keep"
