"""The expressions that a formula may hold. They are walked node by node, never run as Python."""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.types import EPSILON, Array
from leastwise.data import frames
from leastwise.data.variables import Variable

MAX_DEGREE = 100

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.Mod: np.mod, ast.FloorDiv: np.floor_divide, ast.USub: np.negative,
    ast.UAdd: np.positive, ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or,
    ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip
_PLAIN = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
_LEARNT = ("center", "scale", "poly", "bs", "cr")
TRANSFORMS = ("I", "C", "Q", *_PLAIN, *_LEARNT)


@dataclass
class Expression(Variable):
    """A transform of columns. `state` holds what each call in it learnt from the training rows."""

    state: dict[str, dict[str, Any]] = field(default_factory=dict)

    def _parse(self) -> ast.expr:
        # Quoted text stays as it is, and a `name` becomes Q("name").
        text = re.sub(
            r"""("[^"]*"|'[^']*')|`([^`]*)`""", lambda m: m[1] or f"Q({m[2]!r})", self.name
        )
        try:
            return ast.parse(text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise InputError(
                f"Cannot read {self.name!r} in the formula. Check its syntax."
            ) from error

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(self._columns(self._parse())))

    @property
    def learns(self) -> bool:
        calls = [node for node in ast.walk(self._parse()) if isinstance(node, ast.Call)]
        return any(
            self._function(call) in _LEARNT and not self._options(call)[1].get("raw")
            for call in calls
        )

    def reordered(self, levels: list[str]) -> list[str]:
        """Put sorted levels in the order that C() asks for."""
        call = self._parse()
        column = pd.Series(pd.Categorical(levels, levels))
        options, keywords = self._options(call) if isinstance(call, ast.Call) else ([], {})
        return frames.find_levels(_categorical(column, None, *options, **keywords))

    def _function(self, call: ast.Call) -> str:
        name = ast.unparse(call.func)
        name = name.removeprefix("np.") if name.removeprefix("np.") in _PLAIN else name
        if name not in TRANSFORMS or not call.args:
            raise InputError(
                f"A formula cannot call {name!r} as {self.name!r} does. It can call "
                f"{listing(TRANSFORMS, 30)} on a column. Compute anything else beforehand."
            )
        return name

    def _columns(self, node: ast.expr) -> list[str]:
        """Give the columns that a node reads, and refuse any node that is not allowed."""
        match node:
            case ast.Name():
                return [node.id]
            case ast.Constant(value=int() | float() | str()):
                return []
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                return [name]
            case ast.Call() if self._function(node) != "Q":
                self._options(node)
                return self._columns(node.args[0])
            case ast.UnaryOp() if type(node.op) in _OPERATORS:
                return self._columns(node.operand)
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return self._columns(node.left) + self._columns(node.right)
            case ast.Compare(ops=[op], comparators=[right]) if type(op) in _OPERATORS:
                return self._columns(node.left) + self._columns(right)
        raise InputError(
            f"A formula cannot hold {ast.unparse(node)!r}. It can hold columns, numbers, + - * / "
            "** and comparisons, and the listed transforms."
        )

    def _options(self, call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
        try:
            keywords = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
            options = [ast.literal_eval(argument) for argument in call.args[1:]]
        except (ValueError, TypeError) as error:
            raise InputError(
                f"In {self.name!r}, what follows the column must be plain values, as in "
                'poly(x, 3), bs(x, df=5) or C(x, reference="a").'
            ) from error
        sizes = [
            *options,
            keywords.get("df"),
            keywords.get("degree"),
            len(np.ravel(keywords.get("knots", 0))),
        ]
        spline = self._function(call) in ("poly", "bs", "cr")
        if spline and any(isinstance(size, int | float) and size > MAX_DEGREE for size in sizes):
            raise InputError(f"In {self.name!r}, the limit on degree and df is {MAX_DEGREE}.")
        if any(name.startswith("_") for name in keywords):
            raise InputError(f"In {self.name!r}, {listing(keywords)} is not an option.")
        return options, keywords

    def learn(self, frame: pd.DataFrame) -> None:
        self.state = {}
        super().learn(frame)
        stored = [Variable(name) for name in self.sources if frames.is_number(frame[name].dtype)]
        for column in stored:
            column.learn(frame)
        self.precision = max((column.precision for column in stored), default=EPSILON)

    def evaluate(self, frame: pd.DataFrame) -> "pd.Series[Any] | Array":
        if not self.sources:
            raise InputError(f"{self.name!r} uses no column. Remove it from the formula.")
        try:
            with np.errstate(all="ignore"):  # NaN and infinity are refused later, by row
                values = self._value(self._parse(), frame)
        except InputError:
            raise
        except (TypeError, ValueError, ArithmeticError, LookupError) as error:
            raise InputError(f"Cannot compute {self.name!r}: {error}") from error
        if np.ndim(values) == 2:
            return np.asarray(values, dtype=np.float64)
        return pd.Series(values, index=frame.index)

    def _numbers(self, node: ast.expr, frame: pd.DataFrame) -> Any:
        value = self._value(node, frame)
        if isinstance(value, pd.Series):
            return frames.to_numbers(str(value.name), value)
        return np.asarray(value, dtype=np.float64)

    def _value(self, node: ast.expr, frame: pd.DataFrame) -> Any:
        numbers = partial(self._numbers, frame=frame)
        match node:
            case (
                ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)])
            ):
                return frame[name]
            case ast.Constant():
                return node.value
            case ast.UnaryOp():
                return _OPERATORS[type(node.op)](numbers(node.operand))
            case ast.BinOp():
                return _OPERATORS[type(node.op)](numbers(node.left), numbers(node.right))
            case ast.Compare(ops=[op], comparators=[right]):
                sides = [self._value(side, frame) for side in (node.left, right)]
                gaps = np.asarray(pd.isna(sides[0])) | np.asarray(pd.isna(sides[1]))
                return np.where(gaps, np.nan, _OPERATORS[type(op)](*sides))
        assert isinstance(node, ast.Call)
        name, (options, keywords) = self._function(node), self._options(node)
        if name == "C":
            return _categorical(
                pd.Series(self._value(node.args[0], frame)), self.levels, *options, **keywords
            )
        if name in _LEARNT:
            state = self.state.setdefault(ast.unparse(node), {})
            return _learnt(name, numbers(node.args[0]), options, keywords, state)
        if options or keywords:
            raise InputError(f"In {self.name!r}, {name} takes one argument.")
        return numbers(node.args[0]) if name == "I" else getattr(np, name)(numbers(node.args[0]))


def _categorical(
    column: "pd.Series[Any]", known: list[str] | None, reference: Any = None, levels: Any = None
) -> "pd.Series[Any]":
    if known is not None:
        return column
    found = frames.find_levels(column)
    first = [frames.label(level) for level in [reference, *(levels or [])] if level is not None]
    if not set(first) <= set(found):
        raise InputError(
            f"C() names the levels {listing(first)}, but the data has {listing(found)}."
        )
    labels = column.map(frames.label, na_action="ignore")
    return pd.Series(pd.Categorical(labels, list(dict.fromkeys(first + found))), column.index)


def _learnt(
    name: str, x: Array, options: list[Any], keywords: dict[str, Any], state: dict[str, Any]
) -> Array:
    from formulaic.transforms import TRANSFORMS as transforms

    if not np.isfinite(x).all():
        return np.where(np.isfinite(x), 0.0, x)  # so that the error names the row at fault
    if name == "poly" and not state and not keywords.get("raw"):
        degree = options[0] if options else keywords.get("degree", 1)
        if len(np.unique(x)) <= degree:
            raise ValueError("the degree must be below the number of distinct values. Lower it.")
    # New rows may lie outside the training range, and a spline must not repeat the intercept.
    defaults = {"bs": {"extrapolation": "extend"}, "cr": {"constraints": "center"}}.get(name, {})
    result = transforms[name](x, *options, **{**defaults, **keywords}, _state=state)
    result = getattr(result, "__wrapped__", result)
    return (
        np.column_stack(list(result.values())) if isinstance(result, dict) else np.asarray(result)
    )
