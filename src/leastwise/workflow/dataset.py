"""From a table and a question about it to checked data for the estimators."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from leastwise.core.errors import collecting, warn
from leastwise.core.types import Indices, Table
from leastwise.data import frames
from leastwise.data.encoding import Encoder
from leastwise.data.formula import Formula
from leastwise.data.sheet import Sheet
from leastwise.estimators.arguments import choice
from leastwise.estimators.problem import Problem, with_classes
from leastwise.workflow import gaps, screening
from leastwise.workflow.question import Question, choose_task, read_target, read_weights


@dataclass(frozen=True)
class Dataset:
    """The usable rows of a table, and the model to fit to them."""

    frame: pd.DataFrame
    formula: Formula
    question: Question
    decimal_comma: bool = False
    _whole: list[Problem] = field(default_factory=list, init=False)

    @classmethod
    def of(cls, data: Table | Sheet, question: Question, n_folds: int = 0) -> "Dataset":
        """Choose the columns and rows. `n_folds` is the number that the work will need."""
        table = data if isinstance(data, Sheet) else frames.require_frame(data)
        names = list(table.columns)
        question = question.resolved(names)
        formula = question.formula(table)
        needed = list(dict.fromkeys([*formula.sources, *question.labels.values()]))
        frame = table.frame(needed) if isinstance(table, Sheet) else table[needed]
        if question.target_or_formula in names:
            usable = screening.usable_predictors(frame, [v.name for v in formula.variables])
            formula = Formula.of_columns(formula.response.name, usable)
        missing = _choose_missing(frame, formula, question, n_folds)
        required = formula.sources if missing == "drop" else formula.response.sources
        frame = gaps.complete_rows(frame, [*required, *question.labels.values()], formula)
        task = choose_task(question, formula.response, frame)
        formula = gaps.with_indicators(formula, frame) if missing == "keep" else formula
        decimal_comma = isinstance(table, Sheet) and "," in table.decimal_marks()
        dataset = cls(frame, formula, replace(question, task=task, missing=missing), decimal_comma)
        if missing != "drop":
            gaps.notice_fills(frame, dataset.encoder().fills, missing)
        return dataset

    def sample(self, size: int = 20_000) -> pd.DataFrame:
        """Give enough rows to draw, leaving out those of weight 0."""
        frame = self.frame.iloc[self.problem().rows.index]
        return frame if len(frame) <= size else frame.sample(size, random_state=0)

    @property
    def varies_by_fold(self) -> bool:
        """Whether the design must be built afresh from each training set."""
        fills = self.problem().encoder.fills
        filled = (self.frame[name].hasnans for name in fills if fills[name] != frames.GAP_LEVEL)
        return any(filled) or any(variable.learns for variable in self.formula.variables)

    def with_intercept(self, intercept: bool) -> "Dataset":
        """Give the dataset for a model with or without an intercept, which changes the coding."""
        if intercept == self.formula.intercept:
            return self
        return replace(self, formula=replace(self.formula, intercept=intercept))

    def encoder(self, train: Indices | None = None) -> Encoder:
        """Learn transforms and fill values from the rows `train`, or all."""
        if train is None and self._whole:
            return self._whole[0].encoder
        return self.formula.learn(self.frame, train, self.question.missing)

    def problem(self) -> Problem:
        """Give every row, encoded as the formula says."""
        if not self._whole:
            self._whole.append(self.encoded(self.encoder()))
        return self._whole[0]

    def encoded(self, encoder: Encoder) -> Problem:
        """Give every row, under any encoding of the formula's variables."""
        frame, question = self.frame, self.question
        response = replace(self.formula.response)
        target, classes = read_target(response, frame, question.task)
        labels = {job: frame[name] for job, name in question.labels.items()}
        if question.weights is not None:
            labels["sample_weight"] = read_weights(question.weights, frame)
        problem = Problem.of(encoder, encoder.transform(frame), target, **labels)
        problem = replace(problem, roles=question.roles(response, self.decimal_comma))
        return problem if classes is None else with_classes(problem, classes)

    def level_weights(self, encoder: Encoder, cells: Sequence[Indices]) -> dict[int, pd.DataFrame]:
        """Give, for each factor, the weight of each level (row) in each cell (column).

        The levels are in the order in which they first appear.
        """
        frame, name = frames.filled(self.frame, encoder.fills), self.question.weights
        weights = np.ones(len(frame)) if name is None else read_weights(name, frame)
        tables = {}
        for v, variable in enumerate(encoder.variables):
            if variable.levels is not None and variable.is_factor:
                codes, count = variable.read(frame), len(variable.levels)
                sums = np.array([np.bincount(codes[at], weights[at], count) for at in cells]).T
                order = pd.unique(np.append(codes[weights > 0], np.arange(count)))
                tables[v] = pd.DataFrame(sums, variable.levels).iloc[order]
        return tables


def _choose_missing(frame: pd.DataFrame, formula: Formula, question: Question, n_folds: int) -> str:
    """Give what was asked for. If nothing was, drop rows unless that leaves too few to run."""
    if not isinstance(question.missing, gaps.NotGiven):
        return choice("missing", question.missing, gaps.CHOICES)
    essential = [*formula.response.sources, *question.labels.values()]
    kept, complete = (
        frame[names].notna().all(axis=1).to_numpy()
        for names in (essential, [*essential, *formula.sources])
    )
    if complete.sum() == kept.sum():
        return "drop"
    with collecting():
        classes = choose_task(question, formula.response, frame[kept]) == "classification"

    def suffices(rows: pd.DataFrame) -> bool:
        if len(rows) < max(n_folds, 2):
            return False
        counts = pd.Series(np.ravel(replace(formula.response).evaluate(rows))).value_counts()
        return not classes or (len(counts) > 1 and counts.min() > (n_folds > 0))

    if suffices(frame[complete]) or not suffices(frame[kept]):
        return "drop"
    warn(
        f"Dropping the rows with a missing value would leave {complete.sum():,} of {len(frame):,}, "
        "which is too few. So the gaps are kept, as with --missing keep."
    )
    return "keep"
