"""What to predict from what, and the reading of the columns that have other jobs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.families import Family, Hazards
from leastwise.core.options import either, option
from leastwise.data.columns import frames
from leastwise.data.encoding.roles import side_columns
from leastwise.data.formulas.formula import Formula
from leastwise.data.formulas.parser import parse_formula, parse_offset
from leastwise.data.formulas.structure import refusal_of
from leastwise.data.formulas.surv import Surv, is_survival
from leastwise.data.formulas.variables import Variable
from leastwise.data.readers.sheet import Sheet
from leastwise.inputs.arguments import choice
from leastwise.inputs.follow_up import read_follow_up
from leastwise.inputs.targets import read_classes
from leastwise.preparing.events import with_event
from leastwise.preparing.gaps import CHOICES, DROP_IF_FEW


@dataclass(frozen=True)
class ModelSpec:
    """What to predict, from what, and which columns have other jobs."""

    target_or_formula: str
    weights: str | None = None
    cv_groups: str | None = None
    clusters: Sequence[str] = ()
    drop: Sequence[str] = ()
    missing: str = DROP_IF_FEW
    task: str | None = None
    """Either "regression", "classification", or None to go by the target."""
    positive_class: Any = None
    offset: str | None = None
    """A column or an expression, if the formula does not have the offset."""
    family: Family | None = None
    """The family, if it does not follow from the task."""
    use: Sequence[str] = ()
    """The columns that stay ordinary predictors, whatever they look like."""
    outliers: str | None = None
    """Either "auto" or "keep" in a comparison, and None in a single fit."""
    finds_subjects: bool = False
    event: str | None = None
    """With this column, or a test of one, the target is the time to an event."""

    @property
    def is_comparison(self) -> bool:
        return self.outliers is not None

    def is_by_target(self, table: Sheet | pd.DataFrame) -> bool:
        """Say whether only the target is named, so that each other column's role is to be found."""
        return "~" not in str(self.target_or_formula) or self.target_or_formula in table.columns

    @property
    def labels(self) -> dict[str, list[str]]:
        return side_columns(self.weights, self.cv_groups, self.clusters)

    @property
    def side_names(self) -> list[str]:
        """The columns that have other jobs."""
        return [name for names in self.labels.values() for name in names]

    def resolved(self, names: list[str]) -> "ModelSpec":
        """Match its column names to a table's, whatever their letter case."""
        choice("missing", self.missing, CHOICES)
        weights, groups = (
            each and frames.find_column(names, each) for each in (self.weights, self.cv_groups)
        )
        drop, use, clusters = (
            [
                frames.find_column(names, name)
                for name in ([listed] if isinstance(listed, str) else listed)
            ]
            for listed in (self.drop, self.use, self.clusters or ())
        )
        if both := [name for name in use if name in drop]:
            raise InputError(f"{both[0]!r} is both to be used and to be dropped. Choose one.")
        target = self.target_or_formula
        logged = re.fullmatch(r"(log(?:1p|2|10)?)\((.+)\)", str(target))
        if self.event is not None:
            target = with_event(target, self.event, names, [*drop, *use])
        elif target in names or not (logged or "~" in str(target) or is_survival(target)):
            target = frames.find_column(names, target)
        elif logged and logged[2] in names and not logged[2].isidentifier():
            target = f"{logged[1]}(`{logged[2]}`)"
        return replace(
            self, target_or_formula=target, drop=drop, use=use, weights=weights, cv_groups=groups,
            clusters=tuple(dict.fromkeys(clusters)), event=None,
            family=_family_for(target not in names and is_survival(target), self.family),
        )  # fmt: skip

    def formula(self, table: Sheet | pd.DataFrame) -> Formula:
        """Give the model, in which "." and a bare target take every column with no other job."""
        names = list(table.columns)
        target = self.target_or_formula
        stored = table.by_name_only if isinstance(table, Sheet) else ()
        index = [name for name in stored if name not in self.use]
        if not isinstance(self.offset, str | None):
            raise InputError(
                'Give the offset as a column or an expression, such as offset="log(exposure)".'
            )
        offset = None if self.offset is None else parse_offset(self.offset, names)
        if type(offset) is Variable:
            offset = Variable(frames.find_column(names, offset.name))
        busy = {*self.drop, *self.side_names, *(offset.sources if offset else ())}
        spare = [name for name in names if name not in busy and name not in index]
        if self.is_by_target(table):
            response = Variable(target)
            if target not in names:
                response = parse_formula(f"{target} ~ 1", spare).response
            formula = Formula.of_columns(response, [k for k in spare if k not in response.sources])
        else:
            formula = parse_formula(target, spare)
        if formula.structure and self.is_comparison:
            raise refusal_of(formula.structure, "A comparison cannot have")
        if offset is not None and formula.offset is not None:
            raise InputError(f"The formula has an offset already. Leave out {option('offset')}.")
        formula = replace(formula, offset=offset or formula.offset)
        unused = [
            name for name in index if name not in {*busy, *formula.sources, *formula.mentioned}
        ]
        if unused and set(spare) <= set(formula.sources):
            warn(
                f"The file stores {listing(unused)} as its index, so that is not a predictor. To "
                "use it, name it in the formula."
            )
        frames.require_columns(names, [*formula.sources, *formula.mentioned])
        clashes = [name for name in self.drop if name in formula.sources]
        if clashes:
            raise InputError(
                f"The formula uses {clashes[0]!r}, which is to be dropped. Choose one."
            )
        return formula


def _family_for(is_timed: bool, family: Family | None) -> Family | None:
    """A time to an event has a family of its own, which nothing else has."""
    if family is not None and is_timed != (family.kind == "survival"):
        raise InputError(
            "A time to an event needs a Cox model: "
            f"{either('lw.Cox(), lw.CoxLasso() or lw.CoxLassoCV()', 'cox or cox-lasso')}, with no "
            "other family."
            if is_timed
            else "A Cox model needs each row's event too. Write the response as Surv(time, event)"
            f"{either('', ', or pass --event')}."
        )
    return Hazards() if is_timed and family is None else family


def choose_task(spec: ModelSpec, response: Variable, frame: pd.DataFrame | None) -> str:
    """Give the task, and say how it was chosen where the target leaves room for doubt."""
    task, name = spec.task, response.name
    if spec.family is not None:
        task = spec.family.task
        if spec.task not in (None, task):
            raise InputError(
                f"The {spec.family.name} family is for {task}. Leave out {option('task')}."
            )
        if spec.family.has_trials and frame is not None:
            return "regression"  # its target may be two classes, of which one is positive
    elif task is None and frame is not None:
        values = pd.Series(np.ravel(replace(response).evaluate(frame)))
        task = "regression"
        count = values.nunique()
        typed = frame[name] if name in frame.columns else values
        if frames.holds_levels(name, typed) or typed.dtype.kind == "b" or count == 2:
            task = "classification"
            warn(
                f"The target {name!r} is treated as {count:,} classes. "
                f"{option('task', 'regression')} overrides that."
            )
        elif 2 < count <= 20 and (values % 1 == 0).all():
            warn(
                f"The target {name!r} has only {count} whole values, and is treated as a quantity. "
                f"If they are classes, pass {option('task', 'classification')}."
            )
    task = choice("task", task or "regression", ("regression", "classification"))
    if task == "regression" and spec.positive_class is not None:
        raise InputError(
            f"{option('positive_class')} needs a target of classes. Use "
            f"{option('task', 'classification')}."
        )
    return task


def read_target(
    response: Variable, frame: pd.DataFrame, task: str | None, learn: bool = True
) -> tuple[Any, Any]:
    """Give the response as numbers and None, or as class numbers and the classes."""
    if learn:
        response.learn(frame)
    if isinstance(response, Surv):
        return read_follow_up(response.evaluate(frame), len(frame)), None
    if response.width > 1:
        raise InputError(f"The response {response.name!r} has several columns. Use one.")
    if task == "regression":
        return _read_numbers(replace(response, levels=None), frame), None
    values = frames.as_class_labels(np.ravel(response.evaluate(frame)))
    classes, codes = read_classes(values, repr(response.name), len(frame))
    return codes, classes


def _read_numbers(response: Variable, frame: pd.DataFrame) -> Any:
    values = response.evaluate(frame)
    if isinstance(values, pd.Series) and frames.holds_levels(response.name, values):
        levels = pd.Series(values.dropna().unique(), dtype=object)
        if pd.to_numeric(levels, errors="coerce").isna().all():
            raise InputError(
                f"The target {response.name!r} holds the classes {listing(levels, 4)}, not "
                "numbers. Use a classifier, such as "
                f"{either('lw.Logistic()', '--method logistic')}."
            )
    return response.read(frame)[:, 0]


def read_weights(name: str, frame: pd.DataFrame) -> Any:
    weights = Variable(name).read(frame)[:, 0]
    if (weights < 0).any():
        raise InputError(
            f"Column {name!r} has the negative weight {weights.min():g} at row "
            f"{frame.index[int(weights.argmin())]}. Weights must be 0 or more."
        )
    return weights
