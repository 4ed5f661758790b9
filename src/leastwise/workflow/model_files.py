"""Models as versioned JSON files."""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

import leastwise
from leastwise.core.errors import InputError
from leastwise.data.output import replacing
from leastwise.estimators import baseline
from leastwise.estimators.access import (
    context_of,
    named_coefficients,
)
from leastwise.estimators.base import LinearModel
from leastwise.workflow.records import decode, encode

FORMAT, VERSION = "leastwise-model", 1
_DAMAGE = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def _estimator(name: Any) -> Any:
    found = getattr(leastwise, name) if name in leastwise.__all__ else vars(baseline).get(str(name))
    known = name in leastwise.__all__ or name in ("Baseline", "ClassBaseline")
    return found if known and isinstance(found, type) and issubclass(found, LinearModel) else None


def _checksum(model: Any) -> str:
    return hashlib.sha256(
        json.dumps(model, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def _parameter(name: str, value: Any) -> Any:
    """Give an argument. Code and fold positions are not data, so only their type is noted."""
    try:
        if name != "cv" or value is None or isinstance(value, int | str):
            return encode(value)
    except TypeError:
        pass
    return f"<{type(value).__name__}, not saved>"


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted estimator or formula fit. The file holds no training row."""
    name = type(model).__name__
    if _estimator(name) is not type(model):
        raise InputError(f"Only leastwise's own estimators can be saved, not {name}.")
    check_is_fitted(model)
    parameters = model.get_params()
    learnt = {key: value for key, value in vars(model).items() if key not in parameters}
    try:
        body = {
            "estimator": name,
            "parameters": {key: _parameter(key, value) for key, value in parameters.items()},
            "fitted": {
                key: encode(value)
                for key, value in learnt.items()
                if not key.startswith(("_sklearn", "_metadata"))
            },
        }
    except TypeError as error:
        raise InputError(
            f"This model cannot be saved: {error}. Use text or numbers as labels."
        ) from error
    header = {"format": FORMAT, "version": VERSION, "written_by": leastwise.__version__}
    with replacing(path) as file:
        file.write(
            json.dumps({**header, "checksum": _checksum(body), "model": body}, allow_nan=False)
            + "\n"
        )


def load(path: str | PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code in the file is ever run."""
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not a whole model file: it is truncated, or is not JSON. Save the model "
            "again."
        ) from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a leastwise model file. Make one with --save or lw.save.")
    if content.get("version") != VERSION:
        raise InputError(
            f"{path} has format version {content.get('version')!r}, and this leastwise reads up to "
            f"{VERSION}. If the file is newer, upgrade leastwise."
        )
    try:
        if _checksum(content["model"]) != content["checksum"]:
            raise ValueError("its checksum does not match")
        return _rebuild(content["model"])
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged or was edited ({error}). Save the model again."
        ) from error


def _rebuild(body: dict[str, Any]) -> LinearModel:
    kind = _estimator(body["estimator"])
    model: LinearModel = kind(**{key: decode(value) for key, value in body["parameters"].items()})
    for key, value in body["fitted"].items():
        if hasattr(kind, key) or "_" not in (key[0], key[-1]):
            raise ValueError(f"{key!r} is not fitted state")
        setattr(model, key, decode(value))
    encoder = context_of(model).encoder
    if encoder.variables and encoder.terms().column_names != model.coef_names_:
        raise ValueError("its terms do not match its columns")
    named_coefficients(model)
    return model
