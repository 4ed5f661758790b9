"""SQL expressions, and a query that computes named values in steps. SQLGlot does all quoting."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from sqlglot import exp

from leastwise.core.errors import InputError
from leastwise.core.types import Vector

DIALECTS = "duckdb", "postgres", "sqlite"
_MOST_VALUES = 1600  # columns of one step, which is about PostgreSQL's limit
_RUN = 100  # terms of a sum that are written without brackets. Databases limit a tree's depth
_FARTHEST = 700.0  # PostgreSQL stops with an error where an exponential would leave the doubles

Sql = Any
"""An expression or, wherever one is taken, a number or a text."""


def refusal(what: str, remedy: str = "Use predict for this model.") -> InputError:
    return InputError(f"{what} cannot be written in SQL. {remedy}")


def sql(value: Sql) -> Sql:
    """A number has an exponent, which makes it a double and not a decimal."""
    if isinstance(value, exp.Expression):
        return value
    if isinstance(value, str):
        if "\0" in value:
            raise refusal(f"The text {value!r}, with its NUL,", "Rename it, and fit again.")
        return exp.Literal.string(value)
    if value is None or np.isnan(value):
        return exp.Null()
    text = repr(min(abs(float(value)), 1e300) if abs(value) > 1e-200 else 0.0)
    literal = exp.Literal.number(text if "e" in text else f"{text}e0")
    return exp.Neg(this=literal) if value < 0 else literal


def _operand(value: Sql) -> Sql:
    value = sql(value)
    return exp.Paren(this=value) if isinstance(value, exp.Binary | exp.Not | exp.In) else value


def apply(operator: type[Any], left: Sql, right: Sql) -> Sql:
    return operator(this=_operand(left), expression=_operand(right))


def minus(left: Sql, right: Sql) -> Sql:
    return left if isinstance(right, float) and not right else apply(exp.Sub, left, right)


def times(*factors: Sql) -> Sql:
    kept = [each for each in factors if not (isinstance(each, float) and each == 1)]
    return reduce(lambda left, right: apply(exp.Mul, left, right), kept) if kept else 1.0


def over(left: Sql, right: Sql) -> Sql:
    """Divide. Division by 0 gives NULL."""
    right = right if isinstance(right, float) else call("NULLIF", right, 0.0)
    return exp.Div(this=_operand(left), expression=_operand(right), typed=True)


def total(terms: Iterable[Sql]) -> Sql:
    kept = [sql(each) for each in terms if not (isinstance(each, float) and each == 0)]
    if len(kept) > _RUN:
        return total(exp.Paren(this=total(kept[k : k + _RUN])) for k in range(0, len(kept), _RUN))
    kept = [each if isinstance(each, exp.Mul) else _operand(each) for each in kept]
    return reduce(lambda left, right: exp.Add(this=left, expression=right), kept) if kept else 0.0


def call(name: str, *arguments: Sql) -> Sql:
    return exp.Anonymous(this=name, expressions=list(map(sql, arguments)))


def cast(value: Sql, kind: str) -> Sql:
    return exp.Cast(this=sql(value), to=exp.DataType.build(kind))


def is_null(value: Sql) -> Sql:
    return exp.Is(this=_operand(value), expression=exp.Null())


def among(value: Sql, choices: Iterable[Sql]) -> Sql:
    return exp.In(this=_operand(value), expressions=list(map(sql, choices)))


def case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql = None, of: Sql = None) -> Sql:
    """Each branch has a condition or, if the choice is `of` some value, what that equals."""
    ifs = [exp.If(this=sql(when), true=sql(then)) for when, then in branches]
    default = None if otherwise is None else sql(otherwise)
    return exp.Case(this=of, ifs=ifs, default=default) if ifs else otherwise


def marked(condition: Sql) -> Sql:
    """Give 1 where a condition holds and 0 where it fails, and NULL where it is NULL."""
    return cast(case([(condition, 1.0), (exp.Not(this=_operand(condition)), 0.0)]), "DOUBLE")


def clipped(x: Sql, low: float, high: float) -> Sql:
    ends = (exp.LT, float(low)), (exp.GT, float(high))
    return case(((apply(beyond, x, end), end) for beyond, end in ends if np.isfinite(end)), x)


def exponential(x: Sql) -> Sql:
    return call("EXP", clipped(x, -_FARTHEST / 2, _FARTHEST))


def remainder(x: Sql, divisor: Sql) -> Sql:
    return minus(x, times(divisor, call("FLOOR", over(x, divisor))))


def interpolated(x: Sql, knots: Vector, heights: Vector) -> Sql:
    """Give what `np.interp` does."""
    if not np.ptp(heights):
        return float(heights[0])
    branches = [(apply(exp.LTE, x, knots[0]), heights[0])]
    for (start, stop), (low, high) in zip(pairwise(knots), pairwise(heights), strict=True):
        rise = times(float((high - low) / (stop - start)), minus(x, float(start)))
        branches.append(
            (apply(exp.LTE, x, stop), total([float(low), rise if high != low else 0.0]))
        )
    return case([*branches, (apply(exp.GT, x, knots[-1]), heights[-1])])


def _name(name: str) -> Sql:
    sql(name)
    return exp.Identifier(this=name, quoted=True)


class Query:
    """Each value is computed once, in the first step after all those that it reads."""

    def __init__(self, table: Sequence[str], dialect: str) -> None:
        self.dialect = dialect
        parts = dict(zip(("this", "db", "catalog"), map(_name, table[::-1]), strict=False))
        self._table = exp.Table(**parts, alias=exp.TableAlias(this=_name("t")))
        self._steps: list[list[Sql]] = [[]]
        self._step_of: dict[str, int] = {}

    def cell(self, name: str) -> Sql:
        """Give a column of the table, for the first step. SQLite would take a bare one for text."""
        return exp.Column(this=_name(name), table=_name("t"))

    def let(self, hint: str, value: Sql) -> Sql:
        """Give a name to a value, unless it is a constant or has one."""
        if not isinstance(value, exp.Expression) or (
            isinstance(value, exp.Column) and not value.table
        ):
            return value
        read = (self._step_of[each.name] for each in value.find_all(exp.Column) if not each.table)
        step = 1 + max(read, default=-1)
        words = "".join(c if c.isascii() and c.isalnum() else "_" for c in hint[:40])
        name = f"{words}_{len(self._step_of) + 1}"
        self._step_of[name] = step
        if len(self._step_of) > _MOST_VALUES:
            raise refusal(
                f"A model that needs over {_MOST_VALUES:,} values in a row", "Use fewer terms."
            )
        self._steps += [[]] * (step == len(self._steps))
        self._steps[step] = [*self._steps[step], exp.Alias(this=value, alias=_name(name))]
        return exp.Column(this=_name(name))

    def number(self, hint: str, value: Sql) -> Sql:
        """Name a number. PostgreSQL would work out one made of constants in slow decimals."""
        is_named = isinstance(value, exp.Column) or not isinstance(value, exp.Expression)
        return self.let(
            hint, value if is_named or self.dialect != "postgres" else cast(value, "DOUBLE")
        )

    def select(self, outputs: dict[str, Sql]) -> str:
        source, tables = self._table, []
        for k, values in enumerate(self._steps):
            step = exp.Select(
                expressions=[*[exp.Star()] * (k > 0), *values] or [exp.Literal.number(1)]
            )
            step = step.from_(source, copy=False)
            if (
                self.dialect != "duckdb"
            ):  # an offset stops them from working a value out at each use
                step = step.limit(-1, copy=False) if self.dialect == "sqlite" else step
                step = step.offset(0, copy=False)
            name = _name(f"leastwise_{k + 1}")
            tables.append(exp.CTE(this=step, alias=exp.TableAlias(this=name)))
            source = exp.Table(this=name)
        steps = exp.Select(expressions=[exp.Star()]).from_(source, copy=False)
        for each in tables:
            steps = steps.with_(each.args["alias"], as_=each.this, copy=False)
        columns = [exp.Alias(this=sql(each), alias=_name(name)) for name, each in outputs.items()]
        whole = exp.Select(expressions=columns).from_(
            steps.subquery("scored", copy=False), copy=False
        )
        # Line by line, SQLGlot would also indent what follows a line break within a name.
        breaks = any("\n" in each.name for each in whole.find_all(exp.Identifier))
        return str(whole.sql(self.dialect, pretty=not breaks, max_text_width=100))
