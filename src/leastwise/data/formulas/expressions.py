"""The expressions that a formula may hold. They are walked node by node, never run as Python."""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.options import either
from leastwise.core.types import EPSILON, Array
from leastwise.data.columns import frames
from leastwise.data.formulas import transforms
from leastwise.data.formulas.checks import check_calls
from leastwise.data.formulas.variables import Variable

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.Mod: np.mod, ast.FloorDiv: np.floor_divide, ast.USub: np.negative,
    ast.UAdd: np.positive, ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or,
    ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Not: np.logical_not,
}  # fmt: skip
_PLAIN = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
_LEARNT = ("center", "scale", *transforms.CURVES)
_FACTORS = ("C", "factor", "relevel")
TRANSFORMS = ("I", "Q", *_FACTORS, "cut", *_PLAIN, *_LEARNT)
_WORDS = {"TRUE": True, "T": True, "FALSE": False, "F": False, "Inf": np.inf, "inf": np.inf}
_SUM, _TREATMENT = ("Sum", "Sum()", "contr.sum"), ("Treatment", "contr.treatment")
_LOGIC = {"&": " and ", "|": " or ", "!": " not "}
_LOGICAL = ast.Compare | ast.BitAnd | ast.BitOr | ast.Not
QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""


def logic_in_words(text: str) -> str:
    """Write R's &, | and ! as Python's words, which bind as loosely as they do."""
    return re.sub(rf"{QUOTED}|[&|]|!(?!=)", lambda match: _LOGIC.get(match[0], match[0]), text)


def logic_in_signs(text: str) -> str:
    signs = {" and ": " & ", " or ": " | ", "not ": "!"}
    return re.sub(rf"{QUOTED}| and | or |\bnot ", lambda m: signs.get(m[0], m[0]), text)


class _Elementwise(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        op = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        values: list[ast.expr] = list(map(self.visit, node.values))
        return reduce(lambda left, right: ast.BinOp(left, op, right), values)


@dataclass
class Expression(Variable):
    """A transform of columns. `state` holds what each call in it learnt from the training rows."""

    state: dict[str, transforms.State] = field(default_factory=dict)

    @classmethod
    def of(cls, text: str) -> "Expression":
        """Give the expression that a formula has, if it means here what it does in R."""
        plain = cls(text)
        _ = plain.sources  # this refuses all that a formula cannot hold
        check_calls(text, plain.parse())
        call = plain._factor_call()
        options = [] if call is None else [*call.args[1:], *(each.value for each in call.keywords)]
        return cls(text, sums_to_zero=any(ast.unparse(each) in _SUM for each in options))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (RecursionError, MemoryError) as error:
            raise InputError(
                f"The expression {self.name[:60]!r}... is past the limit on length. Compute it "
                "beforehand, as a column."
            ) from error
        except SyntaxError as error:
            raise InputError(
                f"Cannot read {self.name[:200]!r} in the formula. Check its syntax, and put "
                "`backticks` around a name that holds spaces or symbols."
            ) from error
        except (TypeError, ValueError, ArithmeticError, LookupError) as error:
            raise InputError(f"Cannot compute {self.name[:200]!r}: {error}") from error

    def parse(self) -> ast.expr:
        # Quoted text stays as it is, and a `name` becomes Q("name").
        text = re.sub(
            r"""("[^"]*"|'[^']*')|`([^`]*)`""", lambda m: m[1] or f"Q({m[2]!r})", self.name
        )
        with self._explained():
            tree: ast.expr = ast.parse(logic_in_words(text).strip(), mode="eval").body
            return _Elementwise().visit(tree) if re.search("[&|]| (and|or) ", text) else tree

    @property
    def sources(self) -> list[str]:
        with self._explained():
            return list(dict.fromkeys(self._columns(self.parse())))

    @property
    def learns(self) -> bool:
        def call_learns(call: ast.Call) -> bool:
            name = ast.unparse(call.func)
            if name not in ("cut", *_LEARNT):
                return False
            options, keywords = self.options(call)
            if name == "cut":
                return np.ndim(options[0] if options else keywords.get("breaks", 0)) == 0
            return not keywords.get("raw")

        with self._explained():
            nodes = ast.walk(self.parse())
            return any(call_learns(node) for node in nodes if isinstance(node, ast.Call))

    @property
    def is_recoding(self) -> bool:
        """Whether it only makes one column a factor, as C(x) does."""
        call = self._factor_call()
        return call is not None and column_name(call.args[0]) is not None

    @property
    def has_steps(self) -> bool:
        """Whether it may jump as a column changes."""
        steps = ast.Mod | ast.FloorDiv | _LOGICAL
        return self.levels is not None or any(isinstance(n, steps) for n in ast.walk(self.parse()))

    def is_true_or_false(self, frame: pd.DataFrame) -> bool:
        node = self.parse()
        while isinstance(node, ast.Call) and ast.unparse(node.func) == "I":
            node = node.args[0]
        if (name := column_name(node)) is not None:
            return Variable(name).is_true_or_false(frame)
        return isinstance(getattr(node, "op", node), _LOGICAL)

    def check_gaps(self, frame: pd.DataFrame) -> None:
        for node in ast.walk(self.parse()):
            if isinstance(getattr(node, "op", None), ast.BitAnd | ast.BitOr):
                gaps = frame[self.sources].isna()
                if (gaps.any(axis=1) & ~gaps.all(axis=1)).any():
                    raise InputError(
                        f"{self.name!r} has gaps in {listing(gaps.columns[gaps.any()])}. R would "
                        "keep some of those rows, since one side of & or | can settle it. Compute "
                        "the condition beforehand, or drop those rows."
                    )

    def check_levels(self) -> None:
        call = self._factor_call()
        named = self.leading_levels
        others = [level for level in self.levels or [] if level not in (named or [])]
        if call is not None and self.function(call) == "factor" and named and others:
            raise InputError(
                f"{self.name!r} lacks the levels {listing(others)}, whose rows R would drop. List "
                "them all, or use C(), which only puts its levels first."
            )

    def _check_types(self, frame: pd.DataFrame) -> None:
        """Refuse text where R would keep it text, or would compare it with numbers as text."""

        def is_text(node: ast.expr) -> bool:
            if (name := column_name(node)) is not None:
                return frame[name].dtype.kind == "M" or frames.holds_levels(name, frame[name])
            return isinstance(node, ast.Constant) and isinstance(node.value, str)

        for node in ast.walk(self.parse()):
            if isinstance(node, ast.Compare) and is_text(node.left) != is_text(node.comparators[0]):
                raise InputError(f"{self.name!r} compares text with a number. Write both alike.")
            is_kept = isinstance(node, ast.Call) and ast.unparse(node.func) == "I"
            if is_kept and isinstance(node, ast.Call) and is_text(node.args[0]):
                raise InputError(f"{self.name!r} holds no numbers. Leave out the I().")

    def _factor_call(self) -> ast.Call | None:
        node = self.parse()
        with self._explained():
            return node if isinstance(node, ast.Call) and self.function(node) in _FACTORS else None

    @property
    def leading_levels(self) -> list[str] | None:
        call = self._factor_call()
        if call is None:
            return None
        with self._explained():
            options, keywords = self.options(call)
            return transforms.leading_levels(*options, **keywords)

    def function(self, call: ast.Call) -> str:
        name = ast.unparse(call.func)
        name = name.removeprefix("np.") if name.removeprefix("np.") in _PLAIN else name
        if name == "cluster":
            raise InputError(
                f"A formula has no cluster(). Name it with {either('clusters=', '--cluster')}."
            )
        if name not in TRANSFORMS or not call.args:
            raise InputError(
                f"A formula cannot call {name!r} as {self.name!r} does. It can call "
                f"{listing(TRANSFORMS, 30)} on a column. Compute anything else beforehand."
            )
        return name

    def _columns(self, node: ast.expr) -> list[str]:
        """Give the columns that a node reads, and refuse any node that is not allowed."""
        if (name := column_name(node)) is not None:
            return [name]
        match node:
            case ast.Constant(value=int() | float() | str()):
                return []
            case ast.Call() if self.function(node) != "Q":
                self.options(node)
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

    def options(self, call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
        try:
            keywords = {str(each.arg): _plain_value(each.value) for each in call.keywords}
            options = [_plain_value(argument) for argument in call.args[1:]]
        except (ValueError, TypeError) as error:
            raise InputError(
                f"In {self.name!r}, what follows the column must be plain values, as in "
                'poly(x, 3), bs(x, df=5), C(x, reference="a") or C(x, Sum).'
            ) from error
        if any(name.startswith("_") for name in keywords):
            raise InputError(f"In {self.name!r}, {listing(keywords)} is not an option.")
        if "contrasts" in keywords:
            keywords["reference"] = keywords.pop("contrasts")
        if self.function(call) in transforms.CURVES:
            transforms.check_curve_size(self.function(call), options, keywords)
        return options, keywords

    def learn(self, frame: pd.DataFrame) -> None:
        self.state = {}
        self._check_types(frame)
        super().learn(frame)
        self.check_levels()
        stored = [Variable(name) for name in self.sources if frames.is_number(frame[name].dtype)]
        for column in stored:
            column.learn(frame)
        self.precision = max((column.precision for column in stored), default=EPSILON)

    def evaluate(self, frame: pd.DataFrame) -> "pd.Series[Any] | Array":
        if not self.sources:
            raise InputError(f"{self.name!r} uses no column. Remove it from the formula.")
        with self._explained(), np.errstate(all="ignore"):  # NaN is refused later, by row
            values = self._value(self.parse(), frame)
        if np.ndim(values) == 2:
            return np.asarray(values, dtype=np.float64)
        return pd.Series(values, index=frame.index)

    def _numbers(self, node: ast.expr, frame: pd.DataFrame) -> Any:
        value = self._value(node, frame)
        if isinstance(value, pd.Series):
            return frames.to_quantities(str(value.name), value)
        return np.asarray(value, dtype=np.float64)

    def _value(self, node: ast.expr, frame: pd.DataFrame) -> Any:
        numbers = partial(self._numbers, frame=frame)
        if (name := column_name(node)) is not None:
            return frame[name]
        match node:
            case ast.Constant():
                return node.value
            case ast.UnaryOp():
                return _applied(node.op, numbers(node.operand))
            case ast.BinOp():
                return _applied(node.op, numbers(node.left), numbers(node.right))
            case ast.Compare(ops=[op], comparators=[right]):
                sides = [self._value(side, frame) for side in (node.left, right)]
                gaps = np.asarray(pd.isna(sides[0])) | np.asarray(pd.isna(sides[1]))
                return np.where(gaps, np.nan, _OPERATORS[type(op)](*sides))
        assert isinstance(node, ast.Call)
        name = self.function(node)
        (options, keywords) = self.options(node)
        if name in _FACTORS:
            column = pd.Series(self._value(node.args[0], frame), frame.index)
            first = transforms.leading_levels(*options, **keywords)
            return transforms.categorical(column, first) if self.levels is None else column
        if name in ("cut", *_LEARNT):
            x = numbers(node.args[0])
            state = self.state.setdefault(ast.unparse(node), {})
            if name == "cut":
                return transforms.cut(x, state, *options, **keywords)
            return transforms.learnt(name, x, options, keywords, state)
        if options or keywords:
            raise InputError(f"In {self.name!r}, {name} takes one argument.")
        return numbers(node.args[0]) if name == "I" else getattr(np, name)(numbers(node.args[0]))


def _applied(op: ast.AST, *values: Any) -> Any:
    """Apply an operator. Logic on a gap gives a gap, as arithmetic does."""
    result = _OPERATORS[type(op)](*values)
    return np.where(np.isnan(sum(values)), np.nan, result) if isinstance(op, _LOGICAL) else result


def column_name(node: ast.expr) -> str | None:
    """Give the column that a node names, if it does. A name may have dots, as in R."""
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(str(name))]):
            return name
        case ast.Attribute(ast.Name() | ast.Attribute()) if not node.attr.startswith("__"):
            head = column_name(node.value)
            return head and f"{head}.{node.attr}"
    return None


def _plain_value(node: ast.expr) -> Any:
    """Read an option, as Python or R writes it. A coding gives its reference level, or None."""
    match node:
        case ast.Name(id=word) if word in _WORDS:
            return _WORDS[word]
        case ast.UnaryOp(ast.USub(), operand):
            return -_plain_value(operand)
        case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items, []):
            return list(map(_plain_value, items))
        case ast.Call(function, levels, keywords) if ast.unparse(function) in _TREATMENT:
            return next(map(_plain_value, [*levels, *(each.value for each in keywords)]), None)
    return None if ast.unparse(node) in (*_SUM, *_TREATMENT) else ast.literal_eval(node)
