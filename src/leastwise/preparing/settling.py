"""Give each column its role, from a whole table or from a sample of a stream."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, collecting
from leastwise.core.options import option
from leastwise.core.types import Array
from leastwise.data.columns import frames
from leastwise.data.columns.column import Column
from leastwise.data.formulas.date_parts import spanned_parts
from leastwise.data.formulas.formula import Formula
from leastwise.data.formulas.surv import Surv
from leastwise.data.formulas.variables import Variable, sources_of
from leastwise.data.readers.sheet import Sheet
from leastwise.inference.weights import forms_a_table
from leastwise.inputs.follow_up import read_follow_up
from leastwise.preparing import codes, gaps, leaks, screening
from leastwise.preparing.columns import TrainingColumns, Uses, quantities, with_profiles
from leastwise.preparing.events import unnamed_events
from leastwise.preparing.leaks import Leak
from leastwise.preparing.plan import Plan
from leastwise.preparing.spec import ModelSpec, choose_task
from leastwise.preparing.subject_names import may_identify
from leastwise.preparing.subjects import find_subjects

Extent = Literal["whole", "sample", "start"]
"""How much of a table some rows are: all, a sample from all over it, or only its first rows."""


def may_hold_sums(table: Sheet | pd.DataFrame, spec: ModelSpec) -> bool:
    """A frame that comes with a formula is taken as it is."""
    return isinstance(table, Sheet) or spec.is_by_target(table)


def settle(
    table: Sheet | pd.DataFrame, spec: ModelSpec, intercept: bool = True, extent: Extent = "whole",
    others: Sequence[str] = (), only_others: bool = False, is_streamed: bool = False,
) -> tuple[Plan, pd.DataFrame]:  # fmt: skip
    """Read the columns that the model needs and, for a bare target, choose and recode them.

    Give the plan, and the columns as they were read, with their gaps.
    The formulas `others` are read too. If `only_others`, the main one serves only the baseline.
    """
    spec = spec.resolved(list(table.columns))
    formula = spec.formula(table)
    further = {text: _own_formula(spec, text, table, formula) for text in others}
    if only_others:
        asked, formula = formula, further[others[0]]
        spec = replace(spec, target_or_formula=others[0])
        if len({each.offset and each.offset.name for each in further.values()}) > 1:
            formula = replace(formula, offset=asked.offset)
    by_target = spec.is_by_target(table)
    if not len(table.index):
        raise InputError("The data has no rows.")
    read = _read(table, spec, formula, list(further.values()))
    frame, columns = read.frame, read.columns
    if type(formula.response) is Variable and columns[formula.response.name].kind == "date":
        raise InputError(
            f"The target {formula.response.name!r} holds dates. Predict the time since some start "
            f"instead or, if the dates are labels, use {option('factor')}."
        )
    has_target = frame[formula.essential].notna().all(axis=1).to_numpy()
    rows = frame if has_target.all() or not has_target.any() else frame[has_target]
    further = {
        text: _with_profiles_and_dates(each, rows, columns, extent)
        for text, each in further.items()
    }
    marks = table.decimal_marks() if isinstance(table, Sheet) else frozenset()
    found = Plan(spec, formula, further, decimal_marks=marks)

    def are_counts(formula: Formula) -> bool:
        return bool(spec.weights and _is_table_of_counts(table, frame, formula, spec.weights))

    if spec.finds_subjects and has_target.any() and not are_counts(formula):
        found = _with_subjects(found, rows, read, by_target, is_streamed)
    if by_target:
        found, columns = _choose(found, rows, read, extent)
    elif spec.is_comparison and has_target.any():
        found = replace(found, suspects=_suspects(found, rows, columns))
    formula = replace(found.formula, intercept=found.formula.intercept and intercept)
    is_table = are_counts(formula)
    found = replace(
        found, formula=_with_profiles_and_dates(formula, rows, columns, extent), is_table=is_table
    )
    return _with_gaps_settled(found, extent), frame


def _with_subjects(
    plan: Plan, rows: pd.DataFrame, read: TrainingColumns, by_target: bool, is_streamed: bool
) -> Plan:
    """Find the subjects. Their identifier is no predictor, and so is taken out of the terms."""
    spec, formula = plan.spec, plan.formula
    written = {name for each in plan.formulas[by_target:] for name in each.sources}
    apart = {*plan.essential, *read.unusable}
    busy = {*written, *spec.use, *apart}
    columns = {k: each for k, each in read.columns.items() if k not in apart}
    predictors = [
        k
        for k in sources_of(formula.variables)
        if k in columns and k not in spec.use and not is_streamed
    ]
    subjects = find_subjects(
        rows[[*columns, *formula.response.sources]],
        columns,
        [k for k in columns if k not in busy],
        predictors,
    )
    if subjects is None:
        return plan
    name = subjects.identifier
    if name not in formula.sources or not by_target:
        return replace(plan, subjects=subjects._replace(have_effects=by_target and name is None))
    others = [v.name for v in formula.variables if v.name != name]
    formula = replace(Formula.of_columns(formula.response, others), offset=formula.offset)
    return replace(plan, formula=formula, subjects=subjects)


def _with_gaps_settled(plan: Plan, extent: Extent) -> Plan:
    """Add the indicators of kept gaps. A whole table with no gap has nothing to fill."""
    if plan.spec.missing is gaps.KEEP and extent == "whole" and not plan.has_gaps:
        return replace(plan, spec=replace(plan.spec, missing="drop"))
    if plan.spec.missing != "keep":
        return plan
    others = {text: gaps.with_indicators(each) for text, each in plan.others.items()}
    return replace(plan, formula=gaps.with_indicators(plan.formula), others=others)


def _is_table_of_counts(
    table: Sheet | pd.DataFrame, frame: pd.DataFrame, formula: Formula, weights: str
) -> bool:
    """Judge by the unused columns too, since a table's dimensions need not all be in a model."""
    if frame[weights].dtype.kind not in "fiu" or len(formula.response.sources) > 1:
        return False
    counts = frame[weights].to_numpy(np.float64, na_value=0.0)
    if (counts % 1).any():
        return False
    (target,) = formula.response.sources
    used = set(formula.sources)
    outcomes = frame[target].to_numpy()
    dimensions = {}
    for name in (name for name in table.columns if name not in (weights, target)):
        cells = table.columns[name].to_pandas() if isinstance(table, Sheet) else table[name]
        codes, values = pd.factorize(cells.astype(str) if cells.dtype == object else cells)
        is_dimension = 2 * len(values) <= len(codes)
        if is_dimension and frame[target].groupby(codes).nunique().max() == 1:
            outcomes = codes  # the target was made from this column
        elif is_dimension or name in used:
            dimensions[name] = codes
    return forms_a_table(pd.DataFrame(dimensions, range(len(frame))), outcomes, counts)


def _read(
    table: Sheet | pd.DataFrame, spec: ModelSpec, formula: Formula, others: list[Formula]
) -> TrainingColumns:
    every = [formula, *others]
    names = [*(name for each in every for name in each.sources), *spec.side_names]
    variables = [v for each in every for v in each.variables]
    bare = {v.name for v in (*variables, formula.response) if type(v) is Variable}
    guessed = optional = set[str]()
    if spec.is_by_target(table):
        written = {name for each in others for name in each.sources}
        optional = {v.name for v in formula.variables} - written - set(spec.use)
        guessed = {*optional, *spec.use, *formula.response.sources}
    unused = [
        k for k in table.columns if spec.finds_subjects and may_identify(k) and k not in names
    ]
    names += unused
    never_dates = {formula.response.name, *spec.use}
    groups = {*formula.structure.grouping_columns, *spec.clusters, *filter(None, [spec.cv_groups])}
    groups |= {*unused, *(formula.response.strata if isinstance(formula.response, Surv) else ())}
    uses = Uses(
        bare, guessed, optional | set(unused), never_dates, groups - set(sources_of(variables))
    )
    return TrainingColumns(table, list(dict.fromkeys(names)), uses)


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


def _targets(plan: Plan, rows: pd.DataFrame, as_written: bool) -> list[tuple[Array, bool]]:
    """Give the target's numbers or class codes, and whether it is classes, if it can be read.

    A time to an event is two targets, and a column may give away either.
    """
    response = replace(plan.formula.response)
    rows = rows.dropna(subset=plan.formula.essential)
    if isinstance(response, Surv) and len(rows):
        follow_up = read_follow_up(response.evaluate(rows), len(rows))
        events = [(follow_up.event.astype(np.intp), True)] * (not follow_up.event.all())
        return [(follow_up.time, False), *events]
    with collecting():
        classes = choose_task(plan.spec, response, rows) == "classification"
    column = response.sources[0] if as_written and len(response.sources) == 1 else None
    values = response.evaluate(rows) if column is None else rows[column]
    if not len(rows) or not isinstance(values, pd.Series):
        return []
    if classes or frames.holds_levels(response.name, values):
        return [(pd.factorize(values)[0], True)]
    return [(frames.to_numbers(response.name, values), False)]


def _choose(
    plan: Plan, rows: pd.DataFrame, read: TrainingColumns, extent: Extent
) -> tuple[Plan, dict[str, Column]]:
    """Leave out the columns that cannot or must not be predictors, and recode the others."""
    spec = plan.spec
    formula = plan.formula
    columns = dict(read.columns)
    names = [v.name for v in formula.variables]
    response = formula.response
    optional = {k: columns[k] for k in names if k not in spec.use and k not in read.unusable}
    usable, unusable = screening.screened(rows, optional, extent == "whole")
    if extent == "start" and spec.missing == "drop":  # later rows may fill a column
        unusable = {name: reason for name, reason in unusable.items() if reason != "empty"}
    unusable |= read.unusable
    screening.notice_unusable(unusable)
    columns |= codes.with_codes(rows, usable)
    names = [name for name in names if name not in unusable]
    targets = _targets(plan, rows, True)
    if len(targets) == 1 and not targets[0][1] and len(response.sources) == 1:
        events = unnamed_events(rows, response.sources[0], names, spec.use)
        names = [name for name in names if name not in events]
    if targets and names:
        source = (response.parts[-2] if isinstance(response, Surv) else response).sources[0]
        if not targets[0][1] and source not in spec.use:
            codes.refuse_target_codes(source, targets[0][0])
        varying = names if extent == "start" else leaks.notice_redundant(rows, names)
        found = _leaks(plan, rows, {name: columns[name] for name in varying}, targets)
        gone, kept = leaks.leave_out(found, varying, spec.use)
        left_out = {name for leak in gone for name in leak.names}
        names = [name for name in names if name not in left_out]
        plan = replace(plan, left_out=gone, suspects=_worth_saying(kept, names))
    chosen = replace(Formula.of_columns(response, names), offset=formula.offset)
    used = {name: columns[name] for name in names}
    codes.notice_codes(rows, used)
    chosen = chosen.with_terms(codes.code_indicators(used))
    return replace(plan, formula=chosen), columns


def _leaks(
    plan: Plan, rows: pd.DataFrame, columns: dict[str, Column], targets: list[tuple[Array, bool]]
) -> list[Leak]:
    is_timed = isinstance(plan.formula.response, Surv)
    return [leak for each in targets for leak in leaks.find_leaks(rows, columns, *each, is_timed)]


def _suspects(plan: Plan, rows: pd.DataFrame, columns: dict[str, Column]) -> list[Leak]:
    """Point out the columns of a formula that may give the target away."""
    names = sources_of(plan.formula.variables)
    targets = _targets(plan, rows, False)
    if not targets or not names:
        return []
    varying = {name: columns[name] for name in leaks.notice_redundant(rows, names)}
    found = _leaks(plan, rows, varying, targets)
    return _worth_saying([leak for leak in found if set(leak.names) - {*plan.spec.use}], names)


def _worth_saying(suspects: list[Leak], predictors: list[str]) -> list[Leak]:
    """A number that is alone in a model, such as a dose, is expected to fit well."""
    suspects = [leak for leak in suspects if len(predictors) > 1 or leak.is_certain]
    leaks.notice_suspects(suspects)
    return suspects


def _with_profiles_and_dates(
    formula: Formula, rows: pd.DataFrame, columns: dict[str, Column], extent: Extent
) -> Formula:
    """Give a formula its columns' records, and the parts of its dates."""
    counts = rows[formula.sources].count().to_dict()
    records = {name: columns[name] for name in formula.sources if counts[name] or extent == "whole"}
    needed = {*sources_of(formula.variables), *(formula.offset.sources if formula.offset else ())}
    # The range of a transformed target tells it from its transform, when y is passed to a clone.
    measured = needed | {*formula.response.sources} - {formula.response.name}
    records |= with_profiles(
        rows,
        {name: column for name, column in records.items() if name in measured},
        extent != "start",
    )
    parts = {}
    for name, column in records.items():
        if counts[name] < len(rows) and name in needed:
            records[name] = replace(column, had_gaps=True)
        if extent == "start":
            records[name] = replace(records[name], low=None, high=None)
        if column.kind == "date":
            days = quantities(rows, [name], records)[:, 0]
            parts[name] = spanned_parts(days[~np.isnan(days)], extent == "start")
    return replace(formula, columns=records).with_date_parts(parts).with_logical_factors(rows)
