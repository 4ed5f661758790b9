"""Stata, SPSS and SAS files, with their value labels and their dates."""

import re
import struct
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, warn
from leastwise.core.options import option
from leastwise.data.columns import dates
from leastwise.data.columns.column import Column
from leastwise.data.columns.frames import label, without_declared

SUFFIXES = (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt")

Labels = Mapping[str, Mapping[Any, str]]
"""For some columns, the label of each code."""

# The formats of dates that pyreadstat leaves as numbers. Each has its day 0, as days since 1970,
# and its steps in a day.
_SPSS_DATES = ((r"(MOYR|QYR|WKYR|[AEJS]?DATE|DATETIME|YMDHMS)[\d.]*", -141_428, 86_400),)
_SAS_DATES = (
    (r"(DATETIME|DATEAMPM|DT[A-Z]+|MDYAMPM|NLDATM[A-Z]*|[BE]8601D[NTZ])[\d.]*", -3653, 86_400),
    (
        r"((YYMM|DDMMYY|MMDDYY|MMYY|YYQ|YYMON|MONYY|WEEKDAT|WORDDAT|NLDATE)[A-Z]*|DATE|JULIAN"
        r"|YEAR|[BE]8601DA)[\d.]*",
        -3653,
        1,
    ),
)


def read_file(path: Path, encoding: str | None) -> tuple[pd.DataFrame, Labels]:
    """Give a file's columns as they are stored, and the labels of their codes."""
    path.stat()  # so that a missing file is reported as any other is
    is_stata = path.suffix.lower() == ".dta"
    frame, labels = _read_stata(path, encoding) if is_stata else _read_other(path, encoding)
    for name in frame.columns:
        if pd.api.types.infer_dtype(frame[name]) == "string":  # a gap in text is written as ""
            frame[name] = frame[name].mask(frame[name] == "")
    return frame, {name: each for name, each in labels.items() if each}


def with_labels(
    name: str, column: "pd.Series[Any]", labels: Mapping[Any, str], na: tuple[str, ...],
    expected: Column | None,
) -> tuple["pd.Series[Any]", dict[str, str]]:  # fmt: skip
    """Make a factor of a column in which every code has a label, and give each code's level.

    A model that knows the codes, or takes them as numbers, is given them as they are.
    """
    if expected is not None and (expected.value_labels or expected.kind != "labels"):
        return column, {}
    codes = sorted(column.dropna().unique())
    named = pd.Series([labels.get(code, label(code)) for code in codes], pd.Index(codes), object)
    named = without_declared(named, na).dropna()
    column = column.where(column.isin(named.index))
    labelled = [code for code in named.index if code in labels]
    if expected is not None:
        return column.map(named), {}
    if labelled and len(labelled) == len(named):
        counts = Counter(named)
        levels = {k: v if counts[v] == 1 else f"{v} ({label(k)})" for k, v in named.items()}
        factor = column.map(levels).astype(pd.CategoricalDtype(list(levels.values())))
        return factor, {label(code): level for code, level in levels.items()}
    if labelled:
        some = ", ".join(f"{label(code)} ({labels[code]!r})" for code in labelled[:6])
        warn(
            f"Column {name!r} has labels for only some of its values, so it is read as it is "
            f"stored. If any of these means missing, pass it to {option('na')}: {some}."
        )
    return column, {}


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"Cannot read {path} as a {path.suffix} file ({error}). Save it again.")


def _read_stata(path: Path, encoding: str | None) -> tuple[pd.DataFrame, Labels]:
    reader: Any
    try:
        with pd.read_stata(path, convert_categoricals=False, iterator=True) as reader:
            frame = reader.read()
            label_sets = reader.value_labels()
            sets_in_use = zip(frame.columns, reader._lbllist, strict=True)
            labels = {name: label_sets.get(each, {}) for name, each in sets_in_use}
            read_as = reader._encoding
    except (ValueError, LookupError, StopIteration, struct.error) as error:
        raise _unreadable(path, error) from error
    if encoding is None or read_as != "latin-1":  # only older files leave their encoding unsaid
        return frame, labels

    def decoded(text: str) -> str:
        return text.encode("latin-1").decode(encoding)

    for name in frame.columns:
        if pd.api.types.infer_dtype(frame[name]) == "string":
            frame[name] = frame[name].map(decoded)
    labels = {k: {code: decoded(text) for code, text in each.items()} for k, each in labels.items()}
    return frame, labels


def _read_other(path: Path, encoding: str | None) -> tuple[pd.DataFrame, Labels]:
    try:
        import pyreadstat
    except ImportError as error:
        raise InputError(
            'SPSS and SAS files need an extra: pip install "leastwise[statistical]".'
        ) from error
    suffix = path.suffix.lower()
    catalog = path.with_suffix(".sas7bcat")
    kind = {".zsav": "sav", ".xpt": "xport"}.get(suffix, suffix[1:])
    if encoding is not None and kind == "por":
        raise InputError(
            "A .por file has an encoding of its own. Leave out the one that you named."
        )
    named: Any = {} if encoding is None else {"encoding": encoding}
    try:
        frame, about = getattr(pyreadstat, f"read_{kind}")(str(path), **named)
        _convert_dates(frame, about.original_variable_types, kind in ("sav", "por"))
        if suffix != ".sas7bdat" or not catalog.is_file():
            return frame, about.variable_value_labels
        formats = pyreadstat.read_sas7bcat(str(catalog), **named)[1].value_labels
        return frame, {
            name: formats.get(each, {}) for name, each in about.variable_to_label.items()
        }
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise _unreadable(path, error) from error


def _convert_dates(frame: pd.DataFrame, formats: Mapping[str, str | None], is_spss: bool) -> None:
    for name, written in formats.items():
        for pattern, origin, steps in _SPSS_DATES if is_spss else _SAS_DATES:
            if frame[name].dtype.kind == "f" and re.fullmatch(pattern, written or "", re.I):
                frame[name] = dates.from_days(origin + frame[name].to_numpy(np.float64) / steps)
