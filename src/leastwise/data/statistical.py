"""Stata, SPSS and SAS files, with their value labels."""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from leastwise.core.errors import InputError, warn
from leastwise.data.frames import label

SUFFIXES = (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt")

Labels = Mapping[str, Mapping[Any, str]]
"""For some columns, the label of each code."""


def labelled_frame(path: Path) -> pd.DataFrame:
    """Read a file. A column in which every code has a label is a factor, in the codes' order."""
    frame, labels = (_read_stata if path.suffix.lower() == ".dta" else _read_other)(path)
    for name in frame.columns:
        column = frame[name]
        if pd.api.types.infer_dtype(column) == "string":  # these formats write a gap in text as ""
            column = frame[name] = column.mask(column == "")
        if labels.get(name):
            frame[name] = _with_labels(name, column, labels[name])
    return frame


def _with_labels(
    name: str, column: "pd.Series[Any]", labels: Mapping[Any, str]
) -> "pd.Series[Any]":
    codes = sorted(column.dropna().unique())
    labelled = [code for code in codes if code in labels]
    if labelled and len(labelled) == len(codes):
        levels = list(dict.fromkeys(labels[code] for code in codes))
        return column.map(dict(labels)).astype(pd.CategoricalDtype(levels))
    if labelled:
        some = ", ".join(f"{label(code)} ({labels[code]!r})" for code in labelled[:6])
        warn(
            f"Column {name!r} has labels for only some of its values, so it is read as it is "
            f"stored. If any of these means missing, blank it: {some}."
        )
    return column


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"Cannot read {path} as a {path.suffix} file ({error}). Save it again.")


def _read_stata(path: Path) -> tuple[pd.DataFrame, Labels]:
    reader: Any
    try:
        with pd.read_stata(path, convert_categoricals=False, iterator=True) as reader:
            frame, label_sets = reader.read(), reader.value_labels()
            sets_in_use = zip(frame.columns, reader._lbllist, strict=True)
            return frame, {name: label_sets.get(each, {}) for name, each in sets_in_use}
    except (ValueError, LookupError, StopIteration, struct.error) as error:
        raise _unreadable(path, error) from error


def _read_other(path: Path) -> tuple[pd.DataFrame, Labels]:
    try:
        import pyreadstat
    except ImportError as error:
        raise InputError(
            'SPSS and SAS files need an extra: pip install "leastwise[statistical]".'
        ) from error
    path.stat()  # so that a missing file is reported as any other is
    suffix, catalog = path.suffix.lower(), path.with_suffix(".sas7bcat")
    kind = {".zsav": "sav", ".xpt": "xport"}.get(suffix, suffix[1:])
    try:
        frame, about = getattr(pyreadstat, f"read_{kind}")(str(path))
        if suffix != ".sas7bdat" or not catalog.is_file():
            return frame, about.variable_value_labels
        formats = pyreadstat.read_sas7bcat(str(catalog))[1].value_labels
        return frame, {
            name: formats.get(each, {}) for name, each in about.variable_to_label.items()
        }
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise _unreadable(path, error) from error
