"""A response that is the logarithm of a column, and the way back to that column."""

import ast
from typing import NamedTuple

import numpy as np

from leastwise.core.types import Array
from leastwise.data.formulas.expressions import Expression, column_name
from leastwise.data.formulas.variables import Variable

_LOG_BASES = {"log": 1.0, "log1p": 1.0, "log2": float(np.log(2)), "log10": float(np.log(10))}


class Logarithm(NamedTuple):
    """The response is log(column + shift) / log_base."""

    column: str
    log_base: float
    shift: float

    def undo(self, values: Array, smearing: float = 1.0) -> Array:
        return np.asarray(smearing * np.exp(self.log_base * values) - self.shift)


def logarithm_of(response: Variable | None) -> Logarithm | None:
    call = response.parse() if isinstance(response, Expression) else None
    if not isinstance(call, ast.Call) or len(call.args) != 1:
        return None
    function = ast.unparse(call.func).removeprefix("np.")
    inner = call.args[0]
    shift = float(function == "log1p")
    match inner:
        case ast.BinOp(inner, ast.Add(), ast.Constant(int(added) | float(added))):
            shift += added
        case ast.BinOp(ast.Constant(int(added) | float(added)), ast.Add(), inner):
            shift += added
    column = column_name(inner)
    return (
        Logarithm(column, _LOG_BASES[function], shift)
        if column and function in _LOG_BASES
        else None
    )
