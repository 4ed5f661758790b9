"""From a table and a question about it to checked data for the estimators."""

from dataclasses import dataclass, field, replace

import pandas as pd

from leastwise.core.types import Indices, Table
from leastwise.data import frames
from leastwise.data.formula import Formula
from leastwise.data.roles import Roles
from leastwise.data.sheet import Sheet
from leastwise.estimators.arguments import choice
from leastwise.estimators.problem import Problem, with_classes
from leastwise.workflow import screening
from leastwise.workflow.question import Question, choose_task, read_target, read_weights
from leastwise.workflow.screening import complete_rows


@dataclass(frozen=True)
class Dataset:
    """The usable rows of a table, and the model to fit to them."""

    frame: pd.DataFrame
    formula: Formula
    question: Question
    decimal_comma: bool = False
    _whole: list[Problem] = field(default_factory=list)

    @classmethod
    def of(cls, data: Table | Sheet, question: Question) -> "Dataset":
        choice("missing", question.missing, ("drop", "impute"))
        table = data if isinstance(data, Sheet) else frames.require_frame(data)
        names = list(table.columns)
        question = question.resolved(names)
        formula = question.formula(names)
        needed = list(dict.fromkeys([*formula.sources, *question.labels.values()]))
        frame = table.frame(needed) if isinstance(table, Sheet) else table[needed]
        if question.target_or_formula in names:
            usable = screening.usable_predictors(frame, [v.name for v in formula.variables])
            formula = Formula.of_columns(formula.response.name, usable)
        required = formula.response.sources if question.missing == "impute" else formula.sources
        complete = complete_rows(frame, [*required, *question.labels.values()], formula)
        question = replace(question, task=choose_task(question, formula.response, complete))
        decimal_comma = isinstance(table, Sheet) and "," in table.decimal_marks()
        return cls(complete, formula, question, decimal_comma)

    def sample(self, size: int = 20_000) -> pd.DataFrame:
        """Give enough rows to draw, leaving out those of weight 0."""
        frame = self.frame.iloc[self.problem().rows.index]
        return frame if len(frame) <= size else frame.sample(size, random_state=0)

    @property
    def varies_by_fold(self) -> bool:
        """Whether the design must be built afresh from each training set."""
        gaps = self.question.missing == "impute" and self.frame.isna().to_numpy().any()
        return bool(gaps) or any(variable.learns for variable in self.formula.variables)

    def with_intercept(self, intercept: bool) -> "Dataset":
        """Give the dataset for a model with or without an intercept, which changes the coding."""
        if intercept == self.formula.intercept:
            return self
        return replace(self, formula=replace(self.formula, intercept=intercept), _whole=[])

    def problem(self, train: Indices | None = None) -> Problem:
        """Encode every row, learning transforms and fill values from the rows `train` or all."""
        if train is None and self._whole:
            return self._whole[0]
        frame, question = self.frame, self.question
        encoder = self.formula.learn(frame, train, question.missing == "impute")
        response = replace(self.formula.response)
        target, classes = read_target(response, frame, question.task)
        labels = {job: frame[name] for job, name in question.labels.items()}
        if question.weights is not None:
            labels["sample_weight"] = read_weights(question.weights, frame)
        problem = Problem.of(encoder, encoder.transform(frame), target, **labels)
        problem = replace(problem, roles=Roles(response, question.weights, self.decimal_comma))
        if classes is not None:
            problem = with_classes(problem, classes, question.positive_class)
        if train is None:
            self._whole.append(problem)
        return problem
