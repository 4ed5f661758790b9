"""A formula's expressions in SQL. Where one has no value, as log(-1) has none, it is NULL."""

import ast
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from sqlglot import exp

from leastwise.core.types import Matrix, Vector
from leastwise.data.formulas import transforms
from leastwise.data.formulas.expressions import Expression, column_name
from leastwise.exporting.query import (
    Query,
    Sql,
    apply,
    call,
    case,
    exponential,
    marked,
    minus,
    over,
    refusal,
    remainder,
    times,
    total,
)  # fmt: skip

_COMPARISONS = {
    ast.Lt: exp.LT, ast.LtE: exp.LTE, ast.Gt: exp.GT, ast.GtE: exp.GTE, ast.Eq: exp.EQ,
    ast.NotEq: exp.NEQ,
}  # fmt: skip
_LOG_BASES = {"log": 1.0, "log1p": 1.0, "log2": float(np.log(2)), "log10": float(np.log(10))}
_MOST_DEGREE = 10  # of a polynomial that is learnt. A higher one would lose digits
_FAR_BELOW = -1e100  # the logarithm of an exposure of 0


class Translator:
    """Walks one expression. `read` gives a column's numbers or, for a factor, its text."""

    def __init__(
        self, query: Query, expression: Expression, read: Callable[[str], Sql], is_offset: bool
    ) -> None:
        self._query = query
        self._expression = expression
        self._read = read
        self._is_offset = is_offset

    def columns(self) -> list[Sql]:
        """Give its columns or, for a factor, what its levels are told by."""
        node = self._expression.parse()
        if isinstance(node, ast.Call) and self._expression.function(node) in transforms.CURVES:
            return self._curves(node)
        return [self._value(node)]

    def _named(self, node: ast.expr) -> Sql:
        return self._query.let(self._expression.name, self._value(node))

    def _value(self, node: ast.expr) -> Sql:
        if (name := column_name(node)) is not None:
            return self._read(name)
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Constant(int(number) | float(number)):
                return float(number)
            case ast.UnaryOp(ast.Not(), operand):
                return marked(apply(exp.EQ, self._named(operand), 0.0))
            case ast.UnaryOp(op, operand):
                return times(-1.0 if isinstance(op, ast.USub) else 1.0, self._value(operand))
            case ast.BinOp(left, op, right):
                return self._operation(op, left, right)
            case ast.Compare(left, [op], [right]):
                return marked(apply(_COMPARISONS[type(op)], self._named(left), self._named(right)))
        assert isinstance(node, ast.Call)
        return self._call(node)

    def _operation(self, op: ast.operator, left: ast.expr, right: ast.expr) -> Sql:
        is_read_once = isinstance(op, ast.Add | ast.Sub | ast.Mult | ast.Div)
        a, b = map(self._value if is_read_once else self._named, (left, right))
        match op:
            case ast.Add():
                return total([a, b])
            case ast.Sub():
                return minus(a, b)
            case ast.Mult():
                return times(a, b)
            case ast.Div():
                return over(a, b)
            case ast.FloorDiv():
                return call("FLOOR", over(a, b))
            case ast.Mod():
                return remainder(a, b)
            case ast.Pow():
                return _power(a, b)
        count = total(marked(apply(exp.NEQ, each, 0.0)) for each in (a, b))
        return marked(apply(exp.GT, count, float(isinstance(op, ast.BitAnd))))

    def _call(self, node: ast.Call) -> Sql:
        name, x = self._expression.function(node), self._named(node.args[0])
        state = self._expression.state.get(ast.unparse(node), {})
        if name in _LOG_BASES:
            x = total([x, float(name == "log1p")])
            branches = [(apply(exp.GT, x, 0.0), times(1 / _LOG_BASES[name], call("LN", x)))]
            return case(branches + [(apply(exp.EQ, x, 0.0), _FAR_BELOW)] * self._is_offset)
        if name in ("center", "scale"):
            centre, scale = state.get("center"), state.get("scale")
            return over(
                minus(x, float(0 if centre is None else centre)),
                float(1 if scale is None else scale),
            )
        if name == "cut":
            return self._cut(node, x, state)
        if name in transforms.CURVES:
            return self._curves(node)[0]
        if name == "sqrt":
            return case([(apply(exp.GTE, x, 0.0), call("SQRT", x))])
        if name == "exp":
            return exponential(x)
        return call(name.upper(), x) if name in ("abs", "sin", "cos") else x

    def _cut(self, node: ast.Call, x: Sql, state: transforms.State) -> Sql:
        options, keywords = self._expression.options(node)
        breaks = state.get("breaks", options[0] if options else keywords.get("breaks"))
        edges = np.sort(np.array(breaks, np.float64)).clip(-1e300, 1e300)

        def level(value: float) -> str | None:
            try:
                return str(transforms.cut(np.array([value]), state, *options, **keywords)[0])
            except ValueError:
                return None

        branches = [(apply(exp.LT, x, edges[0]), level(edges[0] - 1 - abs(edges[0])))]
        for low, high in pairwise(edges):
            branches.append((apply(exp.EQ, x, low), level(low)))
            branches.append((apply(exp.LT, x, high), level((low + high) / 2)))
        branches.append((apply(exp.EQ, x, edges[-1]), level(edges[-1])))
        return case(
            [*branches, (apply(exp.GT, x, edges[-1]), level(edges[-1] + 1 + abs(edges[-1])))]
        )

    def _curves(self, node: ast.Call) -> list[Sql]:
        """A spline or a polynomial is one polynomial between knots, which a few values give."""
        name, x = self._expression.function(node), self._named(node.args[0])
        options, keywords = self._expression.options(node)
        state = self._expression.state.get(ast.unparse(node), {})
        degree = int(options[0] if options else keywords.get("degree", 1)) if name == "poly" else 3
        if keywords.get("raw"):
            return [_power(x, float(k + 1)) for k in range(degree)]
        if "origin" in state:
            return [minus(x, float(state["origin"]))]
        if name == "bs":
            degree = int(options[2] if options[2:] else keywords.get("degree", 3))
        if degree > _MOST_DEGREE:
            raise refusal(f"{self._expression.name!r}, of a degree over {_MOST_DEGREE},")

        def evaluate(points: Vector) -> Matrix:
            return transforms.learnt(name, points, options, keywords, state).reshape(
                len(points), -1
            )

        if name == "poly":
            deviation = np.sqrt(state["norms2"][1] / state["norms2"][0])
            mean = state["alpha"][0]
            return self._polynomials(
                x, evaluate, mean - 2 * deviation, mean + 2 * deviation, degree
            )
        knots = np.unique(state["knots"])
        width = knots[-1] - knots[0]
        ends = pairwise([knots[0] - width, *knots, knots[-1] + width])
        pieces = [self._polynomials(x, evaluate, *each, degree) for each in ends]
        sides = [*(apply(exp.LT, x, knot) for knot in knots), apply(exp.GTE, x, knots[-1])]
        return [case(zip(sides, column, strict=True)) for column in zip(*pieces, strict=True)]

    def _polynomials(
        self, x: Sql, evaluate: Callable[[Vector], Matrix], low: Any, high: Any, degree: int
    ) -> list[Sql]:
        middle, half = float(low + high) / 2, float(high - low) / 2
        places = np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))
        scaled = self._query.number(self._expression.name, over(minus(x, middle), half))
        fits = (
            Polynomial.fit(places, each, degree, [-1, 1])
            for each in evaluate(middle + half * places).T
        )

        def horner(coef: Any) -> Sql:
            highest, *others = np.trim_zeros(coef, "b")[::-1].tolist() or [0.0]
            return reduce(lambda rest, each: total([each, times(scaled, rest)]), others, highest)

        return [horner(each.coef) for each in fits]


def _power(base: Sql, exponent: Sql) -> Sql:
    if isinstance(exponent, float) and exponent % 1 == 0 and exponent >= 0:
        return call("POWER", base, exponent)
    is_whole = apply(exp.EQ, call("FLOOR", exponent), exponent)
    branches = [
        (
            apply(exp.EQ, base, 0.0),
            case([(apply(exp.GTE, exponent, 0.0), call("POWER", base, exponent))]),
        ),
        (apply(exp.Or, apply(exp.GT, base, 0.0), is_whole), call("POWER", base, exponent)),
    ]
    return case(branches)
