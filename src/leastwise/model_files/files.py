"""Models as versioned JSON files."""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.exports import __version__, exported
from leastwise.core.options import either
from leastwise.data.output import replacing
from leastwise.estimators.base import LinearModel
from leastwise.estimators.baseline import Baseline, ClassBaseline, SurvivalBaseline
from leastwise.model_files.format_1 import from_format_1
from leastwise.model_files.format_2 import as_format_3, in_todays_terms
from leastwise.model_files.format_3 import from_json, to_json
from leastwise.model_files.values import decode, encode

FORMAT, VERSION = "leastwise-model", 3
_DAMAGE = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def _estimator(name: Any) -> Any:
    unlisted = {kind.__name__: kind for kind in (Baseline, ClassBaseline, SurvivalBaseline)}
    found = unlisted.get(name) or exported(name)
    return found if isinstance(found, type) and issubclass(found, LinearModel) else None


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


@documented
def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model to a JSON file.

    The file appears whole or not at all, holds no training row, and opens in every later
    release.

    Parameters
    ----------
    model : estimator
        A fitted leastwise estimator.
    path : str or path-like
        The file to write.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> model = lw.fit("progression ~ bmi + bp", data)
    >>> lw.save(model, "model.json")
    """
    name = type(model).__name__
    if _estimator(name) is not type(model):
        raise InputError(f"Only leastwise's own estimators can be saved, not {name}.")
    parameters = {key: _parameter(key, value) for key, value in model.get_params().items()}
    try:
        body = {"estimator": name, "parameters": parameters, **to_json(model._result)}
    except TypeError as error:
        raise InputError(
            f"This model cannot be saved: {error}. Use text or numbers as labels."
        ) from error
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
    with replacing(path) as file:
        file.write(
            json.dumps({**header, "checksum": _checksum(body), "model": body}, allow_nan=False)
            + "\n"
        )


@documented
def load(path: str | PathLike[str]) -> Any:
    """Read a model that `save` or `--save` wrote.

    No code in the file is ever run. A truncated, edited or newer file is refused.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        The fitted model, with its summary, tables and plots.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> lw.save(lw.fit("progression ~ bmi + bp", data), "model.json")
    >>> lw.load("model.json").predict(data[:2]).round(1)
    array([209.7, 100.9])
    """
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
        raise InputError(
            f"{path} is not a leastwise model file. Make one with {either('lw.save', '--save')}."
        )
    if content.get("version") not in (1, 2, VERSION):
        raise InputError(
            f"{path} has format version {content.get('version')!r}, and this leastwise reads up to "
            f"{VERSION}. If the file is newer, upgrade leastwise."
        )
    try:
        if _checksum(content["model"]) != content["checksum"]:
            raise ValueError("its checksum does not match")
        return _rebuild(content["model"], content["version"])
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged or was edited ({error}). Save the model again."
        ) from error


def _rebuild(body: dict[str, Any], version: int) -> LinearModel:
    body = in_todays_terms(body) if version < VERSION else body
    parameters = {key: decode(value) for key, value in body["parameters"].items()}
    model: LinearModel = _estimator(body["estimator"])(**parameters)
    body = as_format_3(body) if version == 2 else body
    result = from_format_1(body) if version == 1 else from_json(body)
    result.coefficients()  # its shapes must agree
    if result.roles.response is not None and not result.roles.response.sources:
        raise ValueError("its response uses no column")
    return model._adopt(result)
