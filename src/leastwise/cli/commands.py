"""What each command does with its flags."""

from collections.abc import Collection
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import pandas as pd

from leastwise.cli.console import notices_on_stderr, print_json, tell
from leastwise.core.errors import InputError
from leastwise.data import examples
from leastwise.data.files import Sheet, open_sheet
from leastwise.data.frames import find_column
from leastwise.data.layout import ReadOptions
from leastwise.estimators.base import CrossValidating, LinearModel
from leastwise.workflow.compare import compare
from leastwise.workflow.dataset import Dataset, Question
from leastwise.workflow.fitting import fit_dataset
from leastwise.workflow.methods import find_method

Flags = SimpleNamespace


def run(command: str, flags: dict[str, Any]) -> int:
    """Run a command, and give its exit code: 2 for bad input."""
    try:
        with notices_on_stderr():
            {"compare": _compare, "fit": _fit}[command](Flags(**flags))
    except InputError as error:
        tell("error", error)
        return 2
    return 0


def _names(values: list[str] | None, known: Collection[str] = ()) -> list[str]:
    """Split repeated flags at commas, except in a name that is known to hold one."""
    parts = [[value] if value in known else value.split(",") for value in values or []]
    return [name.strip() for part in parts for name in part if name.strip()]


def _read_options(flags: Flags) -> ReadOptions:
    return ReadOptions(
        flags.encoding, flags.sheet, flags.delimiter, flags.decimal, tuple(flags.na or ()), (),
        flags.case, flags.rename_duplicates,
    )  # fmt: skip


def _open(flags: Flags) -> Sheet:
    sheet = open_sheet(flags.data, _read_options(flags))
    names = list(sheet.columns)
    factor = tuple(find_column(names, name) for name in _names(flags.factor, names))
    return replace(sheet, options=replace(sheet.options, factor=factor))


def _target_or_formula(flags: Flags) -> str:
    if flags.target is not None and flags.formula is not None:
        raise InputError("Give --target or --formula, not both.")
    if flags.formula is not None and "~" not in flags.formula:
        raise InputError('--formula needs a ~ after the response, as in "y ~ a + b".')
    wanted: str | None = flags.formula or flags.target or examples.TARGETS.get(flags.data)
    if wanted is None:
        raise InputError("Name the column to predict with --target, or give --formula.")
    return wanted


def _compare(flags: Flags) -> None:
    sheet = _open(flags)
    comparison = compare(
        sheet, _target_or_formula(flags), methods=_names(flags.methods) or None, cv=flags.folds,
        random_state=flags.seed, weights=flags.weights, cv_groups=flags.cv_group,
        time_ordered=flags.time_ordered, drop=_names(flags.drop, sheet.columns),
        missing=flags.missing, progress=True,
    )  # fmt: skip
    if not flags.as_json:
        print(comparison.summary())
        return
    print_json(
        {
            "n_rows": comparison.n_rows_,
            "best": comparison.best_name_,
            "contenders": comparison.contenders_,
            "methods": comparison.table().reset_index(names="name").to_dict("records"),
            "coefficients": {
                name: _nested(each) for name, each in comparison.coefficients().items()
            },
        }
    )


def _nested(values: "pd.Series[float]") -> dict[Any, Any]:
    """Give values by column, within each class if there are several."""
    if values.index.nlevels == 1:
        return values.to_dict()
    return {key: values.loc[key].to_dict() for key in values.index.unique(0)}


def _estimator(flags: Flags) -> LinearModel:
    method = find_method(flags.method)
    if flags.alpha is None:
        model = method.tuned()
    elif method.at_alpha is None:
        raise InputError(f"--method {flags.method} has no penalty, so it takes no --alpha.")
    else:
        model = method.at_alpha(flags.alpha)
    known = model.get_params()
    for name in ("cov_type", "weight_type"):
        if getattr(flags, name) is not None:
            if name not in known:
                raise InputError(f"--method {flags.method} takes no --{name.replace('_', '-')}.")
            model.set_params(**{name: getattr(flags, name)})
    if isinstance(model, CrossValidating):
        model.set_params(cv=flags.folds)
    model.set_params(
        **{k: v for k, v in {"random_state": flags.seed, "progress": True}.items() if k in known}
    )
    return model


def _fit(flags: Flags) -> None:
    estimator, sheet = _estimator(flags), _open(flags)
    question = Question(
        _target_or_formula(flags), flags.weights, flags.cv_group, flags.cluster,
        _names(flags.drop, sheet.columns), flags.missing,
    )  # fmt: skip
    model: Any = fit_dataset(Dataset.of(sheet, question), estimator)
    if not flags.as_json:
        print(model.summary())
        return
    result = {
        "method": flags.method,
        "n_rows": model._n_rows,
        "coefficients": _nested(model._coefficients()),
    }
    result |= {
        name: getattr(model, f"{name}_")
        for name in ("alpha", "dual_gap", "selected")
        if hasattr(model, f"{name}_")
    }
    if hasattr(model, "coef_table"):
        table = model.coef_table()
        result |= {f"{name}s": _nested(table[name]) for name in ("std_error", "p_value")}
        result["statistics"] = model.fit_statistics().to_dict("records")[0]
    print_json(result)
