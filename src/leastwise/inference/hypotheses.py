"""Linear hypotheses, from equations in words to a matrix."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.core.errors import InputError, listing
from leastwise.core.types import Matrix, Vector


def parse_hypothesis(hypothesis: Any, names: list[str]) -> tuple[Matrix, Vector]:
    """Give (A, c) for A @ parameters == c, from equations, from A, or from the pair itself."""
    if isinstance(hypothesis, Mapping):
        hypothesis = [f"{name} = {value}" for name, value in hypothesis.items()]
    equations = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if len(equations) and all(isinstance(equation, str) for equation in equations):
        return _parse_equations(", ".join(equations), names)
    pair = isinstance(hypothesis, tuple) and len(hypothesis) == 2 and np.ndim(hypothesis[0]) > 0
    matrix, constants = hypothesis if pair else (hypothesis, 0.0)
    matrix = np.atleast_2d(np.asarray(matrix, dtype=np.float64))
    if matrix.shape[1] != len(names) or np.size(constants) not in (1, len(matrix)):
        raise InputError(
            f"A hypothesis matrix needs a column for each of {listing(names)} ({len(names)} in "
            f"all) and a constant for each row, but its shape is {matrix.shape}."
        )
    return matrix, np.broadcast_to(np.ravel(constants).astype(np.float64), len(matrix))


def _parse_equations(text: str, names: list[str]) -> tuple[Matrix, Vector]:
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    # Names such as race[T.2] are not words to the parser, so it sees stand-ins.
    aliases = {name: f"parameter_{j}" for j, name in enumerate(names)}
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = rf"`({known})`|(?<![\w.])({known})(?![\w\[])|(?<![\w.])\d+\.?\d*[eE][-+]?\d+"

    def stand_in(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return aliases[name] if name else np.format_float_positional(float(match[0]))

    try:
        parsed = LinearConstraints.from_spec(
            re.sub(pattern, stand_in, text.replace("==", "=")), list(aliases.values())
        )
    except (FormulaicError, KeyError, RuntimeError, ValueError, SyntaxError) as error:
        raise InputError(
            f'Cannot read the hypothesis {text!r}. Write linear equations such as "a = 0, '
            f'b + c = 1" in the names {listing(names, 20)}.'
        ) from error
    return np.asarray(parsed.constraint_matrix, float), np.asarray(parsed.constraint_values, float)
