"""Hold every model of a comparison to the directions that were asked for."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.additive.monotone import read_signs
from leastwise.comparing.recommendation import Entry
from leastwise.core.errors import InputError, Weight, in_words, warn
from leastwise.core.options import option
from leastwise.estimators.base import LinearModel
from leastwise.fitting.methods import ADDITIVE, Method, find_method
from leastwise.inputs.problem import Problem


def with_monotone(
    methods: dict[str, Method], monotone: Any, problem: Problem, may_add: bool
) -> dict[str, Method]:
    """Give the directions to each method that can take them. The additive model may join."""
    if not read_signs(monotone, problem.encoder, problem.family.n_scores):
        return methods
    if may_add and problem.family.kind in ADDITIVE:
        name = ADDITIVE[problem.family.kind]
        methods = methods | {name: find_method(name, problem.family)}
    return {
        name: replace(method, tuned=partial(_monotone_model, method, monotone))
        if "monotone" in method.tuned().get_params(deep=False)
        else method
        for name, method in methods.items()
    }


def _monotone_model(method: Method, monotone: Any) -> LinearModel:
    model = method.tuned()
    model.set_params(monotone={**(model.monotone or {}), **monotone})
    return model


def held_to(monotone: Any, entries: list[Entry]) -> list[Entry]:
    """Leave out the models that break a direction. The baseline is first, and breaks none."""
    broken = [entry.name for entry in entries[1:] if monotone and not _obeys(entry, monotone)]
    argument = option("monotone").rstrip("=")
    if broken and len(broken) == len(entries) - 1:
        raise InputError(f"No model keeps to {argument}. Compare the additive model too.")
    if broken:
        verb = "are left out: each" if broken[1:] else "is left out: it"
        warn(f"{in_words(broken)} {verb} does not keep to {argument}.", weight=Weight.OF_METHODS)
    return [entry for entry in entries if entry.name not in broken]


def _obeys(entry: Entry, monotone: Any) -> bool:
    result = entry.model._result
    if entry.is_additive:
        return True
    sources = {name.casefold() for name in result.encoder.sources}
    read = {k: v for k, v in monotone.items() if not isinstance(k, str) or k.casefold() in sources}
    try:
        signs = read_signs(read, result.encoder, 1)
    except InputError:  # its own formula transforms the column
        return False
    starts = result.terms.sizes.cumsum() - result.terms.sizes
    return all(sign * np.ravel(result.coef)[starts[t]] >= 0 for t, sign in signs.items())
