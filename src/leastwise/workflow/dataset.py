"""From a table and a question about it to checked data for the estimators."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.types import Indices, Table
from leastwise.data import frames
from leastwise.data.encoding import Variable
from leastwise.data.files import Sheet
from leastwise.data.formula import Formula, parse_formula
from leastwise.data.roles import Roles
from leastwise.estimators.arguments import choice
from leastwise.estimators.base import Problem
from leastwise.estimators.classifier import read_classes, with_classes
from leastwise.workflow import screening


@dataclass(frozen=True)
class Question:
    """What to predict, from what, and which columns have other jobs."""

    target_or_formula: str
    weights: str | None = None
    cv_groups: str | None = None
    clusters: str | None = None
    drop: Sequence[str] = ()
    missing: str = "drop"
    task: str | None = None
    """Either "regression", "classification", or None to go by the target."""
    positive_class: Any = None

    @property
    def labels(self) -> dict[str, str]:
        """The columns that have other jobs, by job."""
        jobs = {
            "sample_weight": self.weights,
            "cv_groups": self.cv_groups,
            "clusters": self.clusters,
        }
        return {job: name for job, name in jobs.items() if name is not None}

    def resolved(self, names: list[str]) -> "Question":
        """Match its column names to a table's, whatever their letter case."""
        jobs: dict[str, Any] = {
            job: frames.find_column(names, getattr(self, job))
            for job in ("weights", "cv_groups", "clusters")
            if getattr(self, job) is not None
        }
        drop = [self.drop] if isinstance(self.drop, str) else self.drop
        target = self.target_or_formula
        if "~" not in str(target) or target in names:
            target = frames.find_column(names, target)
        return replace(
            self,
            target_or_formula=target,
            drop=[frames.find_column(names, n) for n in drop],
            **jobs,
        )

    def formula(self, names: list[str]) -> Formula:
        """Give the model, in which "." and a bare target take every column with no other job."""
        spare = [name for name in names if name not in {*self.drop, *self.labels.values()}]
        target = self.target_or_formula
        if target in names:
            return Formula.of_columns(target, [name for name in spare if name != target])
        formula = parse_formula(target, spare)
        frames.require_columns(names, [*formula.sources, *formula.mentioned])
        return formula


@dataclass(frozen=True)
class Dataset:
    """The usable rows of a table, and the model to fit to them."""

    frame: pd.DataFrame
    formula: Formula
    question: Question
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
        complete = _complete_rows(frame, [*required, *question.labels.values()], formula)
        question = replace(question, task=choose_task(question, formula.response, complete))
        return cls(complete, formula, question)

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
        problem = replace(problem, roles=Roles(response, question.weights))
        if classes is not None:
            problem = with_classes(problem, classes, question.positive_class)
        if train is None:
            self._whole.append(problem)
        return problem


def choose_task(question: Question, response: Variable, frame: pd.DataFrame | None) -> str:
    """Give the task, and say how it was chosen where the target leaves room for doubt."""
    task, name = question.task, response.name
    if task is None and frame is not None:
        values, task = pd.Series(np.ravel(replace(response).evaluate(frame))), "regression"
        count = values.nunique()
        typed = frame[name] if name in frame.columns else values
        if frames.holds_levels(name, typed) or typed.dtype.kind == "b" or count == 2:
            task = "classification"
            warn(
                f"The target {name!r} is treated as {count:,} classes. "
                "--task regression overrides that."
            )
        elif 2 < count <= 20 and (values % 1 == 0).all():
            warn(
                f"The target {name!r} has only {count} whole values, and is treated as a quantity. "
                "If they are classes, pass --task classification."
            )
    task = choice("task", task or "regression", ("regression", "classification"))
    if task == "regression" and question.positive_class is not None:
        raise InputError("--positive-class needs a target of classes. Pass --task classification.")
    return task


def read_target(
    response: Variable, frame: pd.DataFrame, task: str | None, learn: bool = True
) -> tuple[Any, Any]:
    """Give the response as numbers and None, or as class numbers and the classes."""
    if learn:
        response.learn(frame)
    if response.width > 1:
        raise InputError(f"The response {response.name!r} has several columns. Use one.")
    if task == "regression":
        return replace(response, levels=None).read(frame)[:, 0], None
    values = np.ravel(response.evaluate(frame))
    whole = values.dtype.kind == "f" and np.isfinite(values).all() and not (values % 1).any()
    classes, codes = read_classes(
        values.astype(np.int64) if whole else values, repr(response.name), len(frame)
    )
    return codes, classes


def read_weights(name: str, frame: pd.DataFrame) -> Any:
    weights = Variable(name).read(frame)[:, 0]
    if (weights < 0).any():
        raise InputError(
            f"Column {name!r} has the negative weight {weights.min():g} at row "
            f"{frame.index[int(weights.argmin())]}. Weights must be 0 or more."
        )
    return weights


def gap_counts(counts: "pd.Series[int]") -> str:
    """Name the columns that have gaps, the worst first, with their counts."""
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    rest = f" and {len(counts) - 12:,} more columns" if len(counts) > 12 else ""
    return ", ".join(f"{name!r} ({count:,})" for name, count in counts[:12].items()) + rest


def _complete_rows(frame: pd.DataFrame, names: Iterable[str], formula: Formula) -> pd.DataFrame:
    if len(frame) == 0:
        raise InputError("The data has no rows.")
    gaps = frame[list(dict.fromkeys(names))].isna()
    lost = gaps.any(axis=1).to_numpy()
    notice_gaps(gaps.sum(), int(lost.sum()), len(frame), formula)
    return frame[~lost] if lost.any() else frame


def notice_gaps(counts: "pd.Series[int]", n_lost: int, n_rows: int, formula: Formula) -> None:
    """Say how many rows are left out, and for which columns' gaps."""
    if not counts.any():
        return
    if n_lost == n_rows:
        raise InputError(
            f"Every row has a missing value: in {gap_counts(counts)}. Leave the emptiest columns "
            "out with --drop, or fill the gaps with --missing impute."
        )
    warn(
        f"Left out {n_lost:,} of {n_rows:,} rows that have a "
        f"missing value, in {gap_counts(counts)}."
    )
    costly = counts[counts > 0.1 * n_rows].index.difference(formula.response.sources, sort=False)
    if len(costly):
        warn(
            f"Gaps in {listing(costly)} each cost over a tenth of the rows. To keep those rows, "
            "leave the column out with --drop, or fill its gaps with --missing impute."
        )
