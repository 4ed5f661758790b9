"""A table that is held whole, and so can have its gaps filled and its transforms learnt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from leastwise.core.errors import Weight, warn
from leastwise.core.families import Family
from leastwise.core.options import option
from leastwise.core.types import Indices, Mask, Table
from leastwise.data.columns import frames
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.formulas.formula import Formula
from leastwise.data.formulas.variables import sources_of
from leastwise.data.readers.sheet import Sheet, without_sums
from leastwise.inputs.problem import Problem, encoded_problem, side_values
from leastwise.inputs.targets import declared_order, holds_outcomes
from leastwise.preparing import gaps
from leastwise.preparing.columns import with_profiles
from leastwise.preparing.dataset import Dataset
from leastwise.preparing.likeness import are_alike
from leastwise.preparing.plan import Plan, SetAside
from leastwise.preparing.screening import IDENTIFIER, notice_unusable, with_repeated_levels
from leastwise.preparing.settling import may_hold_sums, settle
from leastwise.preparing.spec import ModelSpec, choose_task, read_target, read_weights
from leastwise.preparing.subjects import notice_subjects
from leastwise.preparing.wild import MOST_WILD, WildRow, find_wild, wild_in_words


@dataclass
class MemoryDataset(Dataset):
    frame: pd.DataFrame
    plan: Plan
    n_lost: int = 0
    origins: Indices | None = None
    """Where a table of counts was dealt to folds, the position in it that each row came from."""

    whole: pd.DataFrame | None = None
    """For a single fit, the table with the rows that were left out for their gaps."""

    @classmethod
    def of(
        cls, data: Table, spec: ModelSpec, intercept: bool = True, others: Sequence[str] = (),
        only_others: bool = False,
    ) -> "MemoryDataset":  # fmt: skip
        """Choose the columns and rows.

        The rows must also suit the formulas `others`. If `only_others`, the predictors of the
        main formula are ignored.
        """
        table = data if isinstance(data, Sheet) else frames.require_frame(data)
        table = without_sums(table) if may_hold_sums(table, spec) else table
        dataset = cls.by_plan(*settle(table, spec, intercept, "whole", others, only_others))
        if dataset.spec.missing != "drop":
            fills = dataset.problem.encoder.fills
            counts = dataset.frame.isna().sum()
            gaps.notice_fills(counts, fills, dataset.formula, dataset.spec.missing)
        return dataset.with_wild_rows_settled().with_subjects_settled()

    def with_subjects_settled(self) -> "MemoryDataset":
        """Take the rows for independent after all, if those of a subject are not alike."""
        subjects = self.plan.subjects
        if subjects is None:
            return self
        if self.family.kind == "survival" or are_alike(self.problem):
            notice_subjects(subjects, self.frame)
            return self
        if subjects.identifier is not None and subjects.have_effects:
            notice_unusable({subjects.identifier: IDENTIFIER})
        dataset = replace(self, plan=replace(self.plan, subjects=None))
        dataset.problem = replace(self.problem, cv_groups=None)
        return dataset

    @classmethod
    def by_plan(cls, plan: Plan, whole: pd.DataFrame) -> "MemoryDataset":
        """Take the rows that the plan can use, from the columns as they were read."""
        spec = plan.spec
        drops_gaps = spec.missing == "drop"
        required = plan.essential
        if drops_gaps and plan.has_gaps:
            required += [name for each in plan.formulas for name in sources_of(each.variables)]
        frame, n_lost = gaps.complete_rows(whole, required, plan.essential, spec.missing)
        frame = _without_empty_trials(frame, plan.formula, spec)
        task = choose_task(spec, plan.formula.response, frame)
        plan = replace(plan, spec=replace(spec, task=task, missing=str(spec.missing)))
        return cls(
            frame, plan, n_lost, whole=whole if drops_gaps and not spec.is_comparison else None
        )

    def _notice_wild(self, wild: list[WildRow], remedy: str) -> None:
        if wild:
            labels = list(self.frame.index[[row.position for row in wild]])
            warn(
                f"The other rows cannot explain the wild values of {wild_in_words(wild, labels)}. "
                f"{remedy}",
                weight=Weight.DECISIVE,
            )

    def with_wild_rows_settled(self) -> "MemoryDataset":
        """Set the wild rows aside in a comparison, and name them in a single fit."""
        # A quantile resists wild targets, and a hazard sees only the order of the times.
        if self.spec.outliers == "keep" or self.family.name in ("quantile", "cox"):
            return self
        wild = find_wild(self.problem)
        most = int(MOST_WILD * len(self.problem.rows))
        if not self.spec.is_comparison:
            self._notice_wild(wild, "Such rows can bend the fit. Correct any that are mistakes.")
            return self
        self._notice_wild(wild[most:], "They stay, as 1% of the rows at most are set aside.")
        if not (wild := wild[:most]):
            return self
        places = [row.position for row in wild]
        description = wild_in_words(wild, list(self.frame.index[places]))
        warn(
            f"Set aside, for wild values that the other rows cannot explain: {description}. "
            f"{option('outliers', 'keep')} keeps such rows.",
            weight=Weight.DECISIVE,
        )
        frame = self.frame.iloc[np.delete(np.arange(len(self.frame)), places)]
        plan = replace(
            self.plan,
            formula=_with_new_profiles(self.formula, frame),
            others={k: _with_new_profiles(each, frame) for k, each in self.plan.others.items()},
            aside=SetAside(self.frame.iloc[sorted(places)], description),
        )
        return replace(self, frame=frame, plan=plan)

    def by_formula(self, text: str) -> "MemoryDataset":
        """Give the same rows with one of the plan's other formulas."""
        spec = replace(self.spec, target_or_formula=text)
        return replace(self, plan=replace(self.plan, formula=self.plan.others[text], spec=spec))

    def of_family(self, family: Family) -> "MemoryDataset":
        """Give the same rows for a model of their mean. Two classes are then 0 and 1."""
        spec = replace(self.spec, family=family, task="regression")
        return replace(self, plan=replace(self.plan, spec=spec))

    def unpooled(self) -> Self:
        columns = self.formula.columns
        pooled = [name for name, column in columns.items() if column.is_pooled]
        if not pooled:
            return self
        finer = {name: with_repeated_levels(self.frame[name], columns[name]) for name in pooled}
        formula = replace(self.formula, columns={**columns, **finer})
        return replace(self, plan=replace(self.plan, formula=formula))

    def sample(self) -> pd.DataFrame:
        frame = self.frame.iloc[self.problem.rows.batch.index]
        return frame if len(frame) <= 20_000 else frame.sample(20_000, random_state=0)

    @property
    def varies_by_fold(self) -> bool:  # type: ignore[override]
        imputed = self.problem.encoder.fills if self.spec.missing == "impute" else ()
        filled = (self.frame[name].hasnans for name in imputed)
        return any(filled) or any(variable.learns for variable in self.formula.variables)

    def encoder(self, train: Indices | None) -> Encoder:
        return self.formula.learn(self.frame, train, self.spec.missing, self.whole)

    def encoded(self, encoder: Encoder) -> Problem:
        frame = self.frame
        spec = self.spec
        response = replace(self.formula.response)
        outcomes = self.family.has_trials and (
            spec.positive_class is not None or holds_outcomes(self.family, response.evaluate(frame))
        )
        target = read_target(response, frame, "classification" if outcomes else spec.task)
        labels: dict[str, Any] = side_values(frame, spec.labels)
        if spec.weights is not None:
            labels["sample_weight"] = read_weights(spec.weights, frame)
        if self.plan.subjects is not None:
            labels["cv_groups"] = self.plan.subjects.codes(frame)
        if spec.task == "classification":
            labels["grades"] = declared_order(response.evaluate(frame))
        roles = self.plan.roles(response)
        problem = encoded_problem(
            encoder, frame, encoder.design(frame), *target, self.family, roles, **labels
        )
        return replace(problem, counts_a_table=self.plan.is_table)

    def level_weights(self, encoder: Encoder, folds: Sequence[Indices]) -> dict[int, pd.DataFrame]:
        frame = encoder.prepared(self.frame)
        name = self.spec.weights
        weights = np.ones(len(frame)) if name is None else read_weights(name, frame)
        tables = {}
        for v, variable in enumerate(encoder.variables):
            if variable.levels is not None and variable.is_factor:
                codes = variable.read(frame)
                count = len(variable.levels)
                sums = np.array([np.bincount(codes[at], weights[at], count) for at in folds]).T
                order = pd.unique(np.append(codes[weights > 0], np.arange(count)))
                tables[v] = pd.DataFrame(sums, variable.levels).iloc[order]
        return tables


def _without_empty_trials(frame: pd.DataFrame, formula: Formula, spec: ModelSpec) -> pd.DataFrame:
    """Leave out the rows of weight 0 whose target has no value, such as 0 events over 0 trials."""
    if spec.weights is None or not (unweighted := read_weights(spec.weights, frame) == 0).any():
        return frame
    values = np.ravel(replace(formula.response).evaluate(frame))
    if values.dtype.kind != "f" or len(values) != len(frame):
        return frame
    kept: Mask = ~unweighted | np.isfinite(values)
    return frame[kept]


def _with_new_profiles(formula: Formula, frame: pd.DataFrame) -> Formula:
    """Measure the ranges of a formula's columns again, on other rows."""
    measured = {name: each for name, each in formula.columns.items() if each.low is not None}
    return replace(formula, columns={**formula.columns, **with_profiles(frame, measured)})
