"""From flags to the arguments of the library."""

import shlex
from collections.abc import Collection
from pathlib import Path
from types import SimpleNamespace

from leastwise.core.errors import InputError
from leastwise.core.families import Family, Gaussian, Hazards, Multinomial
from leastwise.data.formulas.surv import is_survival
from leastwise.data.output import check_writable
from leastwise.data.readers import examples
from leastwise.data.readers.layout import ReadOptions
from leastwise.estimators.base import LinearModel
from leastwise.fitting.methods import ADDITIVE, USUAL, family_named, find_method
from leastwise.inputs.arguments import choice
from leastwise.preparing.gaps import NotGiven

Flags = SimpleNamespace
_SIGNS = {"+": 1, "1": 1, "+1": 1, "-": -1, "-1": -1}


def split_names(values: list[str] | None, known: Collection[str] = ()) -> list[str]:
    """Split repeated flags at commas, except in a name that is known to hold one."""
    parts = [[value] if value in known else value.split(",") for value in values or []]
    return [name.strip() for part in parts for name in part if name.strip()]


def read_options(flags: Flags) -> ReadOptions:
    return ReadOptions(
        flags.encoding, flags.sheet, flags.delimiter, flags.decimal, tuple(flags.na or ()), (),
        flags.case, flags.rename_duplicates, flags.header, flags.day_first,
        keep_empty_rows=hasattr(flags, "model"),
    )  # fmt: skip


def target_or_formula(flags: Flags) -> str:
    if flags.target is not None and flags.formula is not None:
        raise InputError("Give --target or --formula, not both.")
    if flags.formula is not None and "~" not in flags.formula:
        raise InputError('--formula needs a ~ after the response, as in "y ~ a + b".')
    wanted: str | None = flags.formula or flags.target or examples.TARGETS.get(flags.data)
    if wanted is None:
        raise InputError("Name the column to predict with --target, or give --formula.")
    return wanted


def missing(flags: Flags, default: NotGiven) -> str:
    return default if flags.missing is None else str(flags.missing)


def monotone(flags: Flags) -> dict[str, int] | None:
    signs = {}
    for item in split_names(flags.monotone):
        name, _, sign = (part.strip() for part in item.rpartition("="))
        if not name or sign not in _SIGNS:
            raise InputError(
                f"--monotone takes each column with + or -, as in age=+,debt=-, and not {item!r}."
            )
        signs[name] = _SIGNS[sign]
    return signs or None


def costs(flags: Flags) -> tuple[float, float] | None:
    if flags.costs is None:
        return None
    try:
        false_alarm, miss = map(float, flags.costs.split(","))
    except ValueError:
        raise InputError(
            "--costs takes the cost of a false alarm and of a miss, as in 1,5, not "
            f"{flags.costs!r}."
        ) from None
    return false_alarm, miss


def method(flags: Flags, kind: str) -> str:
    """Name the method of `fit`, for a kind of family."""
    if flags.method is None and flags.quantile:
        return "quantile"
    return str(flags.method or (flags.monotone and ADDITIVE.get(kind)) or USUAL[kind])


def numbers(name: str, values: list[str] | None) -> list[float]:
    try:
        return list(map(float, split_names(values)))
    except ValueError:
        given = ",".join(values or [])
        raise InputError(f"--{name} takes numbers with commas between, not {given!r}.") from None


def check_outputs(flags: Flags, inputs: list[str]) -> None:
    """Refuse, before any work, an output that would replace an input or cannot be written."""
    taken = {Path(name).expanduser(): "an input" for name in inputs}
    for flag in ("report", "save", "output"):
        if getattr(flags, flag, None) is None:
            continue
        path = Path(getattr(flags, flag)).expanduser()
        try:
            for other, role in taken.items():
                if path.resolve() == other.resolve() or (
                    path.exists() and other.exists() and path.samefile(other)
                ):
                    raise InputError(
                        f"--{flag} would overwrite {other}, which is {role}. Choose another name."
                    )
            check_writable(path)
        except OSError as error:
            raise InputError(
                f"--{flag} cannot write {path}: {error.strerror}. Name a file that may be written, "
                "in a folder that exists."
            ) from error
        taken[path] = f"written by --{flag}"


def family(flags: Flags) -> Family | None:
    """Give the family of `fit`, if the flags say which it is."""
    named = family_named(flags.family)
    if flags.event is not None or is_survival(flags.formula or flags.target):
        named = named or Hazards()
    if flags.quantile or flags.method == "quantile":
        find_method("quantile", named)
        return estimator(flags, method(flags, "regression"))._family
    if flags.method is None:
        return named
    if (
        named is None
        and flags.task is not None
        and find_method(flags.method).kind not in ("glm", "survival")
    ):
        classes = choice("task", flags.task, ("regression", "classification")) == "classification"
        named = Multinomial() if classes else Gaussian()
    return find_method(flags.method, named).tuned()._family


def estimator(flags: Flags, name: str) -> LinearModel:
    method = find_method(name).of_family(family_named(flags.family))
    if flags.alpha is None:
        model = method.tuned()
    elif method.at_alpha is None:
        raise InputError(f"--method {name} has no penalty, so it takes no --alpha.")
    else:
        model = method.at_alpha(flags.alpha)
    if flags.weight_type in ("frequency", "precision") and flags.weights is None:
        raise InputError("--weight-type says what the weights mean. Name them with --weights.")
    known, quantiles = model.get_params(), numbers("quantile", flags.quantile)
    given = {
        "cov_type": flags.cov_type,
        "lags": flags.lags,
        "weight_type": flags.weight_type,
        "firth": flags.firth or None,
        "monotone": monotone(flags),
        "quantile": (quantiles if quantiles[1:] else quantiles[0]) if quantiles else None,
    }
    for option, value in given.items():
        if value is not None and option not in known:
            raise InputError(f"--method {name} takes no --{option.replace('_', '-')}.")
    usual = {"random_state": flags.seed, "progress": True, "time_limit": 60, **given}
    usual["cv"] = flags.folds
    model.set_params(
        **{key: value for key, value in usual.items() if key in known and value is not None}
    )
    return model


def command_line(flags: Flags, command: str) -> str:
    """Give the command that repeats the work."""
    words = ["leastwise", command, flags.data]
    for name, value in vars(flags).items():
        flag = f"--{name.replace('_', '-')}"
        if value is True and name != "as_json":
            words.append(flag)
        elif (name, value) == ("day_first", False):
            words.append("--month-first")
        elif (
            name not in ("data", "as_json", "report", "save")
            and value is not None
            and value is not False
        ):
            words += [
                word
                for each in (value if isinstance(value, list) else [value])
                for word in (flag, str(each))
            ]
    return shlex.join(words)
