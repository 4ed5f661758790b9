"""What each command does."""

import os
import sys
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leastwise.cli import flags as given
from leastwise.cli.console import notices_on_stderr, print_json, tell
from leastwise.cli.exporting import export
from leastwise.cli.flags import Flags, split_names
from leastwise.cli.opening import input_files, opened
from leastwise.cli.predicting import Scorer
from leastwise.comparing.compare import compare, compare_by
from leastwise.comparing.comparison import Comparison, evidence_of, recommendation_of, study_of
from leastwise.comparing.evidence import Evidence
from leastwise.core.errors import InputError, collecting, pass_on
from leastwise.core.options import FLAGS, given_flags, spelling
from leastwise.data.columns.frames import label
from leastwise.data.output import replacing, write_csv
from leastwise.data.readers.sheet import Sheet
from leastwise.data.streams.batches import Batch, reading
from leastwise.data.streams.tables import TableStream
from leastwise.estimators.base import LinearModel, result_of
from leastwise.fitting.counts import notice_counts
from leastwise.fitting.fit import fit_table, unfitted
from leastwise.fitting.methods import find_method
from leastwise.fitting.treatment import double_selection
from leastwise.inputs.problem import Problem
from leastwise.model_files.files import load, save
from leastwise.preparing.gaps import DROP_IF_FEW, KEEP
from leastwise.preparing.spec import ModelSpec

if TYPE_CHECKING:
    from leastwise.report.page import Subject

_NOT_WITH_TREATMENT = (
    "method", "alpha", "task", "family", "offset", "positive_class", "weights", "weight_type",
    "cov_type", "lags", "monotone", "firth", "cv_group", "report", "save", "event", "quantile",
)  # fmt: skip


def run(command: str, options: dict[str, Any]) -> int:
    """Run a command, and give its exit code: 2 for bad input."""
    flags = Flags(**options)
    token = given_flags.set(frozenset(name for name, value in options.items() if value))
    try:
        with notices_on_stderr(), spelling(FLAGS):
            given.check_outputs(flags, input_files(flags))
            if options.get("seed", 0) < 0:
                raise InputError("--seed must be 0 or more.")
            if command == "export":
                export(flags)
            else:
                with opened(flags) as (table, names):
                    {"compare": _compare, "fit": _fit, "predict": _predict}[command](
                        flags, table, names
                    )
            sys.stdout.flush()
    except (InputError, ChildProcessError) as error:
        tell("error", error)
        return 2
    except BrokenPipeError:
        raise  # Typer ends quietly when the reader has hung up
    except OSError as error:  # every file has its own message, so this is standard output
        tell("error", f"Cannot write the output: {error.strerror}.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit would try again
        return 2
    finally:
        given_flags.reset(token)
    return 0


def _compare(flags: Flags, table: Sheet | TableStream, names: list[str]) -> None:
    comparison = compare(
        table, given.target_or_formula(flags), methods=split_names(flags.methods) or None,
        cv=flags.folds, random_state=flags.seed, task=flags.task, family=flags.family,
        offset=flags.offset, positive_class=flags.positive_class, weights=flags.weights,
        cv_groups=flags.cv_group, time_ordered=flags.time_ordered,
        drop=split_names(flags.drop, names), use=split_names(flags.use, names),
        missing=given.missing(flags, KEEP), outliers=flags.outliers, progress=True,
        monotone=given.monotone(flags), costs=given.costs(flags), event=flags.event,
    )  # fmt: skip
    if flags.save is not None:  # before any output, whose reader may hang up
        save(comparison.best_, flags.save)
    if flags.report is not None:
        from leastwise.report.page import Subject

        evidence = evidence_of(comparison, comparison.best_name_, progress=True)
        subject = Subject.of(comparison, evidence, given.command_line(flags, "compare"))
        _write_report(subject, flags.report)
    _print_comparison(comparison, flags.as_json)


def _print_comparison(comparison: Comparison, as_json: bool) -> None:
    if not as_json:
        print(comparison.summary())
        return
    result = {
        "n_rows": comparison.n_rows_,
        "set_aside": comparison.set_aside_,
        "best": comparison.best_name_,
        "contenders": comparison.contenders_,
        "methods": comparison.table().reset_index(names="name").to_dict("records"),
        "coefficients": {
            name: _nested(result_of(model).coefficients())
            for name, model in comparison.models_.items()
        },
    }
    best, subjects = recommendation_of(comparison).best, study_of(comparison).dataset.plan.subjects
    if subjects is not None:
        result["subjects"] = {
            "columns": list(subjects.columns),
            "known_loss": best.known and best.known.loss,
        }
    if comparison.threshold_ is not None:
        result["threshold"] = comparison.threshold_
    if best.later is not None:
        result["later"] = {"column": best.later.column, "loss": best.later.loss}
    print_json(result | _classes(comparison.best_))


def _write_report(subject: "Subject", path: str) -> None:
    from leastwise.report.page import render

    page = render(subject)
    with replacing(path) as file:
        file.write(page)


def _nested(values: "pd.Series[float]") -> dict[Any, Any]:
    """Give values by column, within each class if there are several."""
    if values.index.nlevels == 1:
        return values.to_dict()
    return {key: values.loc[key].to_dict() for key in values.index.unique(0)}


def _classes(model: LinearModel) -> dict[str, Any]:
    classes = result_of(model).classes
    names = [] if classes is None else list(map(label, classes))
    return ({"classes": names} if names else {}) | (
        {"positive_class": names[1]} if len(names) == 2 else {}
    )


def _fit(flags: Flags, table: Sheet | TableStream, names: list[str]) -> None:
    if flags.treatment is not None:
        _treatment_effect(flags, table, names)
        return
    notices: list[Warning] = []
    try:
        with collecting() as notices:
            method, model, spec, sample = _fit_model(flags, table, names)
    finally:
        said = pass_on(notices)
    if flags.save is not None:
        save(model, flags.save)
    comparison, n_notices = None, len(said)
    if flags.report is not None:
        from leastwise.report.page import Subject

        command = given.command_line(flags, "fit")
        try:
            comparison = _held_out(flags, table, spec, method, model)
        except InputError as error:
            said = [*said, f"No rows were held out: {error}"]
        evidence = evidence_of(comparison, method, progress=True) if comparison else Evidence()
        subject = Subject(method, model, sample, comparison, said, command, evidence)
        _write_report(subject, flags.report)
    if flags.as_json:
        print_json({"method": method, **_describe(model)})
    else:
        from leastwise.report.fit_summary import describe_fit

        with collecting():  # the fit has said these things already
            print(describe_fit(method, model, sample, comparison, n_notices))


def _treatment_effect(flags: Flags, table: Sheet | TableStream, names: list[str]) -> None:
    if isinstance(table, TableStream):
        raise InputError("--treatment refits the rows many times, so it does not stream.")
    for name in _NOT_WITH_TREATMENT:
        if getattr(flags, name) not in (None, False, []):
            raise InputError(f"--treatment takes no --{name.replace('_', '-')}. Leave it out.")
    spec = ModelSpec(
        given.target_or_formula(flags), clusters=split_names(flags.cluster, names),
        drop=split_names(flags.drop, names), missing=given.missing(flags, DROP_IF_FEW),
        use=split_names(flags.use, names),
    )  # fmt: skip
    found = double_selection(table, spec, flags.treatment, 0.95)
    if flags.as_json:
        (row,) = found.table.reset_index().to_dict("records")
        print_json({"n_rows": found.n_rows, "effect": row, "controls": found.controls})
    else:
        from leastwise.report.summary import describe_treatment

        print(describe_treatment(found))


def _held_out(
    flags: Flags, table: Sheet | TableStream, spec: ModelSpec, method: str, model: LinearModel
) -> Comparison:
    """Fit a model's method again without each fold. A cluster is held out whole."""
    if structure := result_of(model).roles.structure:
        raise InputError(f"a model with {structure.name} is not cross-validated.")
    if result_of(model).check_losses and result_of(model).outputs is not None:
        raise InputError("that is done for one quantile at a time.")
    contestant: Any = method
    if flags.alpha is not None or flags.firth or flags.monotone or method == "quantile":
        contestant = unfitted(model)
        contestant.set_params(
            **{"cov_type": "classical", "lags": None} if flags.firth or method == "quantile" else {}
        )
    groups = spec.cv_groups or next(iter(spec.clusters), None)
    is_series = flags.cov_type == "HAC" and groups is None
    family = (
        spec.family if spec.family and (spec.family.kind == "glm" or method == "quantile") else None
    )
    spec = replace(spec, cv_groups=groups, clusters=(), family=family, outliers="keep")
    with collecting():  # the fit has said these things already
        return compare_by(
            table, spec, {method: contestant}, flags.folds, flags.seed, is_series, progress=True
        )


def _fit_model(
    flags: Flags, table: Sheet | TableStream, names: list[str]
) -> tuple[str, LinearModel, ModelSpec, pd.DataFrame | None]:
    """Give the method, the model, what it was fitted by, and some of its rows if they are kept."""
    family = given.family(flags)
    task = flags.task or (None if family is None else family.task)
    spec = ModelSpec(
        given.target_or_formula(flags), flags.weights, flags.cv_group,
        split_names(flags.cluster, names), split_names(flags.drop, names),
        given.missing(flags, DROP_IF_FEW), task, flags.positive_class, flags.offset, family,
        split_names(flags.use, names), event=flags.event,
    )  # fmt: skip

    def method_for(task: str) -> str:
        return given.method(flags, family.kind if family else task)

    def solve(model: LinearModel, problem: Problem) -> LinearModel:
        if flags.alpha is not None:
            return model._solve(problem)
        return find_method(method_for(problem.family.task)).suited_to(problem).fit(model, problem)

    model, dataset = fit_table(
        table, spec, lambda task: given.estimator(flags, method_for(task)), solve
    )
    if flags.family is None and not dataset.formula.structure:
        notice_counts(dataset.problem, [result_of(model)])
    sample = dataset.sample() if flags.report or not flags.as_json else None
    method = "mixed" if result_of(model).mixed_likelihood else method_for(dataset.family.task)
    method = "2sls" if result_of(model).first_stage else method
    return method, model, dataset.spec, sample


def _describe(model: LinearModel) -> dict[str, Any]:
    result = result_of(model)
    shown = result.section_values(False)
    wanted = (
        "alpha", "dual_gap", "separated", "n_components", "dispersion", "equation_residual",
        "cutpoints", "concordance", "n_events",
    )  # fmt: skip
    described = {
        "n_rows": result.n_rows,
        "coefficients": _nested(result.coefficients()),
        **_classes(model),
        **result.family.arguments,
        **({"offset": result.roles.offset.name} if result.roles.offset else {}),
        **{name: np.asarray(shown[name]).tolist() for name in wanted if name in shown},
    }
    if result.selects:
        described["selected"] = model.selected_
    if result.additive is not None:
        described["terms"] = result.additive.table().reset_index().to_dict("records")
    if result.inference and result.assumptions:
        table = model.coef_table()
        if result.inference.weighted:
            described["weight_type"] = result.assumptions.weight_type
        described |= {f"{name}s": _nested(table[name]) for name in ("std_error", "p_value")}
        statistics = model.fit_statistics().to_dict("records")
        described["statistics"] = statistics if statistics[1:] else statistics[0]
    if result.departures is not None:
        name = "proportional_hazards" if result.survival else "proportional_odds"
        described[name] = result.departures.departure_tests.to_dict("records")
    if result.mixed_likelihood is not None:
        described["variance_components"] = (
            model.variance_components().reset_index().to_dict("records")
        )
    if result.first_stage is not None:
        described["first_stage"] = model.first_stage().reset_index().to_dict("records")
    if result.absorption is not None:
        described["absorbed"] = dict(
            zip(
                (each.groups.name for each in result.groups),
                result.absorption.level_counts,
                strict=True,
            )
        )
    return described


def _predict(flags: Flags, table: Sheet | TableStream, names: list[str]) -> None:
    choices = split_names(flags.keep, names), flags.threshold, flags.unknown_levels
    scorer = Scorer(
        load(flags.model),
        *choices,
        flags.original_scale,
        flags.reasons,
        given.numbers("times", flags.times),
    )
    batches = [Batch(table, flags.data)] if isinstance(table, Sheet) else table.batches()
    with nullcontext(sys.stdout) if flags.output is None else replacing(flags.output) as file:
        # Each batch waits for the next, so that the last is written only if the file is accepted.
        waiting, is_first = None, True
        for batch in batches:
            assert isinstance(batch.table, Sheet)
            if waiting is not None:
                write_csv(waiting, file, header=is_first)
            with reading(batch.where):
                waiting, is_first = scorer.predict(batch.table), waiting is None
        scorer.oddities.refuse_wrong_file()
        if waiting is not None:
            write_csv(waiting, file, header=is_first)
    scorer.notice()
